// tracerctl history: what the daemon has kept on disk.
#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "client/cli/large_heap.h"
#include "client/cli/verb.h"
#include "client/commands/follow.h"
#include "client/commands/history_compare.h"
#include "client/commands/history_timeline.h"
#include "client/commands/past_time.h"
#include "client/commands/session_options.h"
#include "client/connection/each_host.h"
#include "client/connection/patience.h"
#include "client/reports/report.h"
#include "lib/base/text.h"
#include "lib/stream/task_groups.h"

namespace tracerd::inline commands {
namespace {

constexpr std::string_view kTargetOptions[] = {"pid",  "no-children", "tid", "cgroup",  "name",
                                               "unit", "container",   "pod", "all-cpus"};
// These leave it at the overview.
constexpr std::string_view kOverviewOptions[] = {"session", "format", "output", "verbose"};

bool AsksForOverview(const Arguments& arguments) {
  const std::vector<Option> connection = ConnectionOptions();
  for (const Arguments::Given& given : arguments.options) {
    if (std::ranges::count(kOverviewOptions, given.name) == 0 &&
        std::ranges::count(connection, given.name, &Option::name) == 0) {
      return false;
    }
  }
  return std::ranges::all_of(OutputPaths(arguments), [&](const std::string& path) {
    const Format format = FormatOfPath(path, arguments).value_or(Format::kText);
    return format == Format::kText || format == Format::kJson;
  });
}

bool ListsSamples(const Arguments& arguments) {
  const bool json_lists = !arguments.Has("view") && TaskGrouper(arguments.List("by")).empty() &&
                          WritesFormat(arguments, Format::kJson);
  return json_lists || arguments.Text("view") == "samples" ||
         WritesFormat(arguments, Format::kRecording) ||
         WritesFormat(arguments, Format::kPerfScript);
}

bool NeedsThreads(const Arguments& arguments) {
  const std::vector<std::string> keys = arguments.List("by");
  return arguments.Text("view") == "processes" || arguments.Text("view") == "threads" ||
         std::ranges::count(keys, "process") != 0 || std::ranges::count(keys, "thread") != 0;
}

StatusOr<v1::HistoryWindow> WindowOf(const Arguments& arguments) {
  ASSIGN_OR_RETURN(const TimeWindow times, ParsePastWindow(arguments, ClockNs(CLOCK_REALTIME)));
  v1::SessionSpec spec;
  RETURN_IF_ERROR(ApplySessionOptions(arguments, spec));
  if (arguments.Has("session") && arguments.Text("session").empty()) {
    return Invalid("--session needs a value");
  }
  v1::HistoryWindow window;
  window.set_session(Printable(arguments.Text("session")));
  window.set_since_ns(times.since_ns);
  window.set_until_ns(times.until_ns);
  *window.mutable_target() = spec.target();
  return window;
}

StatusOr<int> Report(const Arguments& arguments, const v1::ReadHistoryRequest& request) {
  PrepareLargeHeap();
  ASSIGN_OR_RETURN(const uint64_t patience_ns, PatienceNs(arguments));
  ASSIGN_OR_RETURN(const auto connections, ConnectAll(arguments));
  const auto hosts = static_cast<uint16_t>(connections.size());
  ASSIGN_OR_RETURN(auto pipeline, Pipeline::Create(arguments, {hosts, hosts > 1}));
  pipeline->SetIsRecording();
  FollowRequest follow{connections, "ReadHistory", request, *pipeline, 0, patience_ns};
  // All of it is due at once.
  follow.duration_ns = 1;
  const FollowResult result = Follow(follow);
  RETURN_IF_ERROR(result.failure);
  if (result.interrupted) return Failed("interrupted, before the whole window had come");
  RETURN_IF_ERROR(pipeline->Finish());
  // Its outputs are closed, and freeing each frame just before the exit would add a fifth.
  [[maybe_unused]] static Pipeline* volatile finished = nullptr;
  finished = pipeline.release();
  return JudgeHosts(connections, result.outcomes);
}

StatusOr<int> RunHistory(const Arguments& arguments) {
  v1::ReadHistoryRequest request;
  ASSIGN_OR_RETURN(*request.mutable_window(), WindowOf(arguments));
  ASSIGN_OR_RETURN(const std::string show,
                   arguments.Choice("show", {"overview", "profile", "usage", "events"},
                                    AsksForOverview(arguments) ? "overview" : ""));
  request.set_exact(arguments.Has("exact"));
  if (arguments.Has("compare")) {
    if (!show.empty() && show != "profile") return Invalid("--compare compares profiles only");
    return CompareWindows(arguments, request);
  }
  if (show == "overview") return ShowOverview(arguments, request.window());
  if (show == "usage") return ShowUsage(arguments, request.window());
  const bool is_hosts = arguments.Text("session", "history") == "history";
  if (is_hosts || !show.empty()) request.add_sources(show == "events" ? "watch" : "samples");
  if (is_hosts && show != "events" && WritesFormat(arguments, Format::kRecording)) {
    request.add_sources("usage");
  }
  request.set_summed(!ListsSamples(arguments));
  request.set_by_thread(NeedsThreads(arguments));
  return Report(arguments, request);
}

std::vector<Option> HistoryOptions() {
  std::vector<Option> targets = SessionOptions();
  std::erase_if(targets, [](const Option& option) {
    return std::ranges::count(kTargetOptions, option.name) == 0;
  });
  for (Option& option : targets) {
    option.help = option.help.substr(0, option.help.find(';'));
    if (option.help.starts_with("measure ")) option.help.replace(0, 7, "show");
  }
  return JoinOptions(
      {{{"since", 0, "TIME", "from -2h, 03:10, yesterday, or a date and time"},
        {"until", 0, "TIME", "up to such a time, or +5m after --since (default: now)"},
        {"show", 0, "WHAT",
         "profile, usage by unit, events (starts, exits, OOM kills) or overview"},
        {"compare", 0, "TIME", "show what changed against the same window this long before"},
        {"exact", 0, "", "read every sample, however long the window"},
        {"session", 0, "NAME", "another standing session that is kept on disk"}},
       targets,
       ReportOptions()});
}

const Registered<Verb> kHistory(
    {.name = "history",
     .summary = "go back in time: stacks, usage and events kept on disk",
     .options = HistoryOptions,
     .run = RunHistory,
     .question = Question::kWhereIsTheTime});

}  // namespace
}  // namespace tracerd::inline commands
