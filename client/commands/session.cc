#include <unistd.h>

#include "client/cli/terminal.h"
#include "client/cli/verb.h"
#include "client/commands/follow.h"
#include "client/commands/session_stop.h"
#include "client/commands/time_bound.h"
#include "client/connection/each_host.h"
#include "client/connection/patience.h"
#include "client/reports/listing.h"
#include "client/reports/report.h"
#include "lib/base/text.h"
#include "lib/spec/session_spec.h"
#include "tracerd/v1/service.pb.h"

namespace tracerd::inline commands {
namespace {

const std::vector<std::string> kActions = {"list",  "attach",   "pause", "resume",
                                           "clear", "snapshot", "stop"};

bool Matches(const v1::SessionInfo& session, const std::string& name_or_id) {
  return name_or_id == session.spec().name() || name_or_id == std::to_string(session.id());
}

StatusOr<int> ListSessions(const Arguments& arguments, const std::string& only) {
  Listing listing("session",
                  {"id", "name", "state", "owner", "scope", "sources", "age_ns", "expires_in_ns",
                   "rows", "lost", "history_bytes", "subscribers", "target"});
  const auto add = [&](const std::string& host, const v1::ListSessionsResponse& response) {
    for (const v1::SessionInfo& session : response.sessions()) {
      if (!only.empty() && !Matches(session, only)) continue;
      std::vector<std::string> sources;
      for (const v1::SourceSpec& source : session.spec().sources())
        sources.push_back(SourceKindName(source));
      listing.Add(host,
                  {session.id(), session.spec().name(), session.state(),
                   session.standing() ? "config" : session.owner(), session.scope(),
                   fmt::format("{}", fmt::join(sources, ",")), session.age_ns(),
                   session.expires_in_ns(), session.rows(), session.lost(), session.history_bytes(),
                   uint64_t{session.subscribers()}, DescribeTarget(session.spec().target())});
    }
  };
  ASSIGN_OR_RETURN(const int status,
                   AskEachHost<v1::ListSessionsResponse>(arguments, "ListSessions",
                                                         v1::ListSessionsRequest(), add));
  RETURN_IF_ERROR(listing.Write(arguments));
  if (listing.empty()) PrintNote("no sessions");
  return status;
}

StatusOr<v1::Cursor> ParseCursor(const std::string& text) {
  const std::vector<std::string_view> parts = Split(text, ':');
  const auto sequence = parts.size() == 2 ? ParseInteger<uint64_t>(parts[0]) : std::nullopt;
  const auto rows = parts.size() == 2 ? ParseInteger<uint64_t>(parts[1]) : std::nullopt;
  if (!sequence || !rows)
    return Invalid("--cursor: '{}' is not one that attach printed, such as 12:3400", text);
  v1::Cursor cursor;
  cursor.set_sequence(*sequence);
  cursor.set_rows(*rows);
  return cursor;
}

bool HasWindow(const Arguments& arguments) {
  return arguments.Has("since") || arguments.Has("until");
}

// Once the first header has come. What a time such as -5s counts back from is the present.
Status ApplyWindow(const Arguments& arguments, Pipeline& pipeline) {
  size_t first = 0;
  while (!pipeline.progress(first).started) ++first;
  const Progress& progress = pipeline.progress(first);
  const RecordedSpan span{.start_ns = progress.time_ns,
                          .end_ns = ClockNs(CLOCK_REALTIME) - progress.wall_offset_ns,
                          .wall_offset_ns = progress.wall_offset_ns};
  ASSIGN_OR_RETURN(const TimeBounds bounds, ParseTimeBounds(arguments, span));
  pipeline.SetWindow(bounds.OnClock());
  return OkStatus();
}

StatusOr<int> Attach(const Arguments& arguments, const std::string& name, bool until_now) {
  v1::WatchRequest request;
  request.set_session(name);
  request.set_until_now(until_now);
  request.set_from_now(arguments.Has("from-now"));
  if (arguments.Has("cursor")) {
    ASSIGN_OR_RETURN(*request.mutable_after(), ParseCursor(arguments.Text("cursor")));
  }
  ASSIGN_OR_RETURN(const uint64_t patience_ns, PatienceNs(arguments));
  ASSIGN_OR_RETURN(const uint64_t duration_ns, arguments.DurationNs("duration"));
  ASSIGN_OR_RETURN(const auto connections, ConnectAll(arguments));
  const auto hosts = static_cast<uint16_t>(connections.size());
  if (hosts > 1 && request.has_after()) return Invalid("a cursor belongs to one host");
  ASSIGN_OR_RETURN(const auto pipeline, Pipeline::Create(arguments, {hosts, hosts > 1}));
  FollowRequest follow{connections, "Watch", request, *pipeline, 0, patience_ns};
  // The history alone is due at once.
  follow.duration_ns = until_now ? 1 : 0;
  follow.leave_after_ns = duration_ns;
  if (HasWindow(arguments)) follow.on_header = [&] { return ApplyWindow(arguments, *pipeline); };
  auto status = FollowToTheEnd(follow);
  const Progress& progress = pipeline->progress(0);
  const std::string reason = progress.summary ? progress.summary->reason() : "";
  if (hosts == 1 && (reason == "left" || reason == "cut" || reason == "snapshot")) {
    const v1::Cursor& cursor = progress.cursor.sequence() != 0 ? progress.cursor : request.after();
    if (cursor.sequence() != 0) {
      PrintNote(fmt::format("to go on from here: session attach {} --cursor {}:{}", name,
                            cursor.sequence(), cursor.rows()));
    }
  }
  return status;
}

StatusOr<int> Control(const Arguments& arguments, const std::string& action,
                      const std::string& name) {
  v1::ControlRequest request;
  request.set_session(name);
  for (int code = v1::ControlRequest::Action_MIN; code <= v1::ControlRequest::Action_MAX; ++code) {
    const auto candidate = static_cast<v1::ControlRequest::Action>(code);
    if (Lowercase(v1::ControlRequest::Action_Name(candidate)) == action)
      request.set_action(candidate);
  }
  std::string saved;
  const auto add = [&](const std::string& host, const v1::ControlResponse& response) {
    if (!response.recording().empty())
      saved += (host.empty() ? "" : host + " ") + response.recording() + "\n";
  };
  ASSIGN_OR_RETURN(const int status,
                   AskEachHost<v1::ControlResponse>(arguments, "Control", request, add));
  RETURN_IF_ERROR(WriteAll(STDOUT_FILENO, saved));
  return status;
}

StatusOr<int> Session(const Arguments& arguments) {
  const std::vector<std::string>& operands = arguments.operands;
  const std::string action = operands.empty() ? "list" : operands[0];
  if (std::find(kActions.begin(), kActions.end(), action) == kActions.end()) {
    return Invalid("'{}' is not one of {}{}", action, fmt::join(kActions, ", "),
                   DidYouMean(action, kActions));
  }
  if (HasWindow(arguments) && action != "attach" && action != "snapshot") {
    return Invalid("--since and --until go with `session attach` and `session snapshot`");
  }
  if (action == "list" && operands.size() <= 2)
    return ListSessions(arguments, operands.size() == 2 ? operands[1] : "");
  if (operands.size() != 2)
    return Invalid("give one session, by name or id; `tracerctl session list` shows them");
  const std::string name = Printable(operands[1]);
  if (action == "stop") return StopSession(arguments, name);
  if (arguments.Has("discard")) return Invalid("--discard goes with `session stop`");
  if (action == "attach") return Attach(arguments, name, arguments.Has("until-now"));
  if (action == "snapshot" && (WantsOutput(arguments) || HasWindow(arguments))) {
    return Attach(arguments, name, /*until_now=*/true);
  }
  if (WantsOutput(arguments))
    return Invalid(
        "`session {}` has no output; take that first, with `session snapshot {} -o FILE`", action,
        name);
  return Control(arguments, action, name);
}

std::vector<Option> OptionsOfSession() {
  return JoinOptions(
      {{{"from-now", 0, "", "attach: skip the history"},
        {"until-now", 0, "", "attach: show the history, and leave"},
        {"cursor", 0, "CURSOR", "attach: go on from where an earlier attach left"},
        {"duration", 0, "TIME", "attach: leave after this long"},
        {"since", 0, "TIME",
         "attach, snapshot: from -5s (ago), 5s after the start, or a wall-clock time"},
        {"until", 0, "TIME", "attach, snapshot: up to such a time"},
        {"discard", 0, "", "stop: do not save the history on the host"}},
       ReportOptions()});
}

const Registered<Verb> kSession(
    {.name = "session",
     .summary = "list and control sessions; snapshot and stop give the result, here with -o",
     .operands = "list|attach|pause|resume|clear|snapshot|stop [NAME]",
     .options = OptionsOfSession,
     .run = Session,
     .question = Question::kWhatKeepsRunning});

}  // namespace
}  // namespace tracerd::inline commands
