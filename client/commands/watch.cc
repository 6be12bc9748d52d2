// tracerctl watch: new processes, opened files, TCP connections, disk requests or signals.
#include "client/commands/measure.h"
#include "lib/base/clock.h"
#include "lib/stream/watch_views.h"

namespace tracerd::inline commands {
namespace {

std::vector<Option> WatchOptions() {
  return JoinOptions(
      {{{"event", 'e', "EVENT,...", "only these of the view's events, such as exit or oom_kill"},
        {"failed", 0, "", "only the exits, opens, connections or requests that failed"},
        {"slower-than", 0, "TIME", "only the opens or requests that take this long (disk: 10ms)"},
        {"interval", 'I', "TIME", "for disk: latencies this often, and not only at the end"}},
       MeasureOptions({v1::SourceSpec::kWatch})});
}

StatusOr<int> RunWatch(const Arguments& arguments) {
  if (arguments.operands.size() > 1) return Invalid("watch one thing at a time");
  ASSIGN_OR_RETURN(const WatchView* view,
                   FindWatchView(arguments.operands.empty() ? "" : arguments.operands.front()));
  Measurement measurement{.host_by_default = true};
  v1::WatchSpec& spec = *measurement.spec.add_sources()->mutable_watch();
  spec.set_view(std::string(view->name));
  for (const std::string& event : arguments.List("event")) spec.add_events(event);
  if (arguments.Has("event") && spec.events().empty()) return Invalid("-e needs a value");
  spec.set_failed(arguments.Has("failed"));
  ASSIGN_OR_RETURN(const uint64_t interval_ns, arguments.DurationNs("interval", 0, kMillisecond));
  ASSIGN_OR_RETURN(const uint64_t slower_than_ns, arguments.DurationNs("slower-than"));
  spec.set_interval_ns(interval_ns);
  spec.set_slower_than_ns(slower_than_ns);
  const bool adds_up = arguments.Text("view") == "count" ||
                       (!arguments.Has("view") && (arguments.Has("by") || arguments.Has("sum")));
  if (interval_ns != 0 && (view->name != "disk" || adds_up)) {
    return Invalid("--interval is for the latencies of watch disk, and not for counts");
  }
  // In a spec, 0 stands for the default. Totals are of every request.
  if (view->name == "disk" && slower_than_ns == 0 && (arguments.Has("slower-than") || adds_up)) {
    spec.set_slower_than_ns(1);
  }
  return Measure(arguments, std::move(measurement));
}

const Registered<Verb> kWatch(
    {.name = "watch",
     .summary = "follow new processes, opens, TCP, disk requests or signals",
     .operands = "exec|open|tcp|disk|signal",
     .takes_command = true,
     .options = WatchOptions,
     .run = RunWatch});

}  // namespace
}  // namespace tracerd::inline commands
