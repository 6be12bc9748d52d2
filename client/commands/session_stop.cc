#include "client/commands/session_stop.h"

#include <unistd.h>

#include "client/cli/terminal.h"
#include "client/commands/follow.h"
#include "client/connection/each_host.h"
#include "client/connection/patience.h"
#include "client/reports/report.h"
#include "tracerd/v1/service.pb.h"

namespace tracerd::inline commands {
namespace {

using Connections = std::vector<std::unique_ptr<Connection>>;
using Sessions = std::vector<v1::SessionInfo>;

bool EverySourceIs(const v1::SessionSpec& spec, bool (*is)(const v1::SourceSpec&)) {
  // A listing leaves the sources out of a very large spec.
  return !spec.sources().empty() && std::ranges::all_of(spec.sources(), is);
}

// Whether `stop` prints the result unasked. A stream of events may be millions of lines, and an
// attached or standing session has its own readers.
bool HasShortResult(const v1::SessionInfo& session) {
  return !session.spec().name().empty() && !session.standing() &&
         EverySourceIs(session.spec(), [](const v1::SourceSpec& source) {
           return !source.has_events() && !source.has_functions() && !source.latency().each() &&
                  !source.trigger();
         });
}

// Only a recording holds all of a profile. For counters and events, unfiltered text or JSON does
// too.
bool WritesEverything(const Arguments& arguments, const v1::SessionSpec& spec) {
  if (WritesFormat(arguments, Format::kRecording)) return true;
  const bool narrows = std::ranges::any_of(ReportOptions(), [&](const Option& option) {
    return option.name != "output" && option.name != "format" && option.name != "verbose" &&
           arguments.Has(option.name);
  });
  return !narrows &&
         (WritesFormat(arguments, Format::kText) || WritesFormat(arguments, Format::kJson)) &&
         EverySourceIs(spec, [](const v1::SourceSpec& source) {
           return source.has_counters() || source.has_events() || source.has_functions();
         });
}

// For each host, those with that name or id. A host that fails here fails again later, and is named
// then.
std::vector<Sessions> FindSessions(const Connections& connections, const std::string& name) {
  std::vector<Sessions> found(connections.size());
  OnEachHost(connections.size(), [&](size_t i) {
    v1::ListSessionsResponse response;
    Status status = connections[i]->Call("ListSessions", v1::ListSessionsRequest(), response);
    for (const v1::SessionInfo& session : response.sessions()) {
      if (name == session.spec().name() || name == std::to_string(session.id())) {
        found[i].push_back(session);
      }
    }
    return status;
  });
  return found;
}

Status SendStop(Connection& connection, const std::string& session,
                v1::ControlRequest::Disposal disposal, v1::ControlResponse& response) {
  v1::ControlRequest request;
  request.set_session(session);
  request.set_action(v1::ControlRequest::STOP);
  request.set_disposal(disposal);
  return connection.Call("Control", request, response);
}

std::string HostPrefix(const Connections& connections, size_t index, std::string_view separator) {
  return connections.size() > 1 ? connections[index]->host() + std::string(separator) : "";
}

void NoteRecording(const std::string& host_prefix, const std::string& recording) {
  PrintNote(
      fmt::format("{}the whole result is saved on the host; `tracerctl recording fetch {}` "
                  "gets it for its owner",
                  host_prefix, recording));
}

// Stdout gets the names of the recordings.
StatusOr<int> StopWithoutReading(const Arguments& arguments, const Connections& connections,
                                 const std::string& name) {
  const auto disposal =
      arguments.Has("discard") ? v1::ControlRequest::DISCARD : v1::ControlRequest::SAVE;
  std::vector<v1::ControlResponse> responses(connections.size());
  std::vector<Status> outcomes = OnEachHost(connections.size(), [&](size_t i) {
    return SendStop(*connections[i], name, disposal, responses[i]);
  });
  std::string saved;
  for (size_t i = 0; i < connections.size(); ++i) {
    const v1::ControlResponse& response = responses[i];
    if (response.end_reason() == "error") {
      outcomes[i] = Failed("{}", response.end_detail());
    } else if (!response.end_detail().empty()) {
      PrintNote(HostPrefix(connections, i, ": ") + response.end_detail());
    }
    if (response.recording().empty()) continue;
    NoteRecording(HostPrefix(connections, i, ": "), response.recording());
    saved += HostPrefix(connections, i, " ") + response.recording() + "\n";
  }
  RETURN_IF_ERROR(WriteAll(STDOUT_FILENO, saved));
  return JudgeHosts(connections, outcomes);
}

// Once the outputs have been closed without an error.
v1::ControlRequest::Disposal DisposalAfterWriting(const Arguments& arguments,
                                                  const Progress& progress,
                                                  const Sessions& sessions) {
  const bool came_to_the_end = progress.summary && progress.summary->reason() != "left" &&
                               progress.summary->reason() != "cut";
  if (!came_to_the_end) return v1::ControlRequest::SAVE;
  if (arguments.Has("discard")) return v1::ControlRequest::DISCARD;
  const auto session = std::ranges::find(sessions, progress.session_id, &v1::SessionInfo::id);
  return session != sessions.end() && WritesEverything(arguments, session->spec())
             ? v1::ControlRequest::WRITTEN
             : v1::ControlRequest::SAVE;
}

// The session stays in the daemon until it is known what became of the outputs.
StatusOr<int> ReadAndStop(const Arguments& arguments, const Connections& connections,
                          const std::string& name, const std::vector<Sessions>& sessions) {
  ASSIGN_OR_RETURN(const uint64_t patience_ns, PatienceNs(arguments));
  const auto hosts = static_cast<uint16_t>(connections.size());
  ASSIGN_OR_RETURN(const auto pipeline, Pipeline::Create(arguments, {hosts, hosts > 1}));
  v1::WatchRequest request;
  request.set_session(name);
  FollowRequest follow{connections, "Watch", request, *pipeline, 0, patience_ns};
  // The history is due at once.
  follow.duration_ns = 1;
  follow.ends_sessions = true;
  FollowResult result = Follow(follow);
  const Status written = result.failure.ok() ? pipeline->Finish() : result.failure;

  std::vector<v1::ControlResponse> responses(hosts);
  const std::vector<Status> stopped = OnEachHost(hosts, [&](size_t i) {
    const Progress& progress = pipeline->progress(i);
    if (!progress.started) return OkStatus();
    const Status status =
        SendStop(*connections[i], std::to_string(progress.session_id),
                 written.ok() ? DisposalAfterWriting(arguments, progress, sessions[i])
                              : v1::ControlRequest::SAVE,
                 responses[i]);
    // It was not detached, or somebody else was quicker.
    return absl::IsNotFound(status) ? OkStatus() : status;
  });
  for (size_t i = 0; i < hosts; ++i) {
    const std::string host_prefix = HostPrefix(connections, i, ": ");
    if (!responses[i].recording().empty()) NoteRecording(host_prefix, responses[i].recording());
    if (written.ok() && result.outcomes[i].ok()) {
      result.outcomes[i] = stopped[i];
    } else if (!stopped[i].ok()) {
      PrintNote(host_prefix + MessageOf(stopped[i]));
    }
  }
  RETURN_IF_ERROR(written);
  return JudgeHosts(connections, result.outcomes);
}

}  // namespace

bool WantsOutput(const Arguments& arguments) {
  return arguments.Has("output") || arguments.Has("format") || arguments.Has("view");
}

StatusOr<int> StopSession(const Arguments& arguments, const std::string& name) {
  for (const char* option : {"from-now", "until-now", "cursor", "duration"}) {
    if (arguments.Has(option)) return Invalid("--{} goes with `session attach`", option);
  }
  ASSIGN_OR_RETURN(const Connections connections, ConnectAll(arguments));
  const std::vector<Sessions> sessions = FindSessions(connections, name);
  const bool prints_unasked =
      !arguments.Has("discard") && std::ranges::any_of(sessions, [](const Sessions& of_host) {
        return std::ranges::any_of(of_host, HasShortResult);
      });
  return WantsOutput(arguments) || prints_unasked
             ? ReadAndStop(arguments, connections, name, sessions)
             : StopWithoutReading(arguments, connections, name);
}

}  // namespace tracerd::inline commands
