// tracerctl stat: counts events.
#include <algorithm>

#include "client/commands/measure.h"
#include "lib/base/clock.h"
#include "lib/spec/event_list.h"

namespace tracerd::inline commands {
namespace {

constexpr uint64_t kMaxRepeats = 1000;
// What each further -d adds, as in perf.
constexpr const char* kDetailedEvents[] = {
    "L1-dcache-loads,L1-dcache-load-misses,LLC-loads,LLC-load-misses",
    "L1-icache-loads,L1-icache-load-misses,dTLB-loads,dTLB-load-misses,iTLB-loads,iTLB-load-misses",
    "L1-dcache-prefetches,L1-dcache-prefetch-misses"};

std::vector<Option> StatOptions() {
  return JoinOptions({
      {{"event", 'e', "EVENTS", "what to count, as for perf stat; see `tracerctl list counters`"},
       {"detailed", 'd', "", "also count caches; twice for TLBs, three times for prefetches"},
       {"interval-print", 'I', "TIME", "print the counts of each interval; a bare number is in ms"},
       {"interval", 0, "TIME", "the same as -I"},
       {"per-cpu", 'A', "", "a count for each CPU"},
       {"no-aggr", 0, "", "the same as --per-cpu"},
       {"per-thread", 0, "", "a count for each thread"},
       {"repeat", 'r', "N", "run the COMMAND N times, and give the mean and the spread"}},
      MeasureOptions({v1::SourceSpec::kCounters}),
  });
}

StatusOr<v1::CountersSpec> MakeSpec(const Arguments& arguments) {
  v1::CountersSpec spec;
  for (const std::string& list : arguments.All("event")) {
    RETURN_IF_ERROR(ParseEventList(list).status());
    spec.add_events(list);
  }
  for (const char* option : {"interval", "interval-print"}) {
    if (!arguments.Has(option)) continue;
    ASSIGN_OR_RETURN(const uint64_t interval_ns, arguments.DurationNs(option, 0, kMillisecond));
    if (interval_ns == 0) return Invalid("-I needs a time above 0, such as 1s");
    spec.set_interval_ns(interval_ns);
  }
  spec.set_per_cpu(arguments.Has("per-cpu") || arguments.Has("no-aggr"));
  spec.set_per_thread(arguments.Has("per-thread") ||
                      std::ranges::count(arguments.List("by"), "thread") != 0);
  if (spec.per_cpu() && spec.per_thread())
    return Invalid("give --per-cpu or --per-thread, not both");
  return spec;
}

StatusOr<size_t> Repeats(const Arguments& arguments, const v1::CountersSpec& spec) {
  ASSIGN_OR_RETURN(const uint64_t repeats, arguments.Number("repeat", 1, kMaxRepeats));
  if (repeats == 0) return Invalid("-r needs a number from 1 to {}", kMaxRepeats);
  if (repeats == 1) return repeats;
  if (arguments.command.empty()) return Invalid("-r repeats a command; give one after --");
  if (spec.interval_ns() != 0) return Invalid("-r averages whole runs; leave out -I");
  if (spec.per_thread())
    return Invalid("each run has its own threads; leave out -r or --per-thread");
  return repeats;
}

StatusOr<int> RunStat(const Arguments& given) {
  Arguments arguments = given;
  // The columns are for a program, so the command's own output must stay off stdout.
  if (given.Has("field-separator") && !given.Has("format"))
    arguments.options.push_back({"format", "csv"});
  ASSIGN_OR_RETURN(v1::CountersSpec spec, MakeSpec(arguments));
  Measurement measurement;
  ASSIGN_OR_RETURN(measurement.repeats, Repeats(arguments, spec));
  const size_t detail = std::min(arguments.All("detailed").size(), std::size(kDetailedEvents));
  // The daemon chooses the default events, for a source that names none.
  if (detail > 0 && spec.events().empty())
    *measurement.spec.add_sources()->mutable_counters() = spec;
  for (size_t level = 0; level < detail; ++level) spec.add_events(kDetailedEvents[level]);
  *measurement.spec.add_sources()->mutable_counters() = spec;
  return Measure(arguments, std::move(measurement));
}

const Registered<Verb> kStat({
    .name = "stat",
    .summary = "count events, such as cycles, page faults and tracepoints",
    .takes_command = true,
    .options = StatOptions,
    .run = RunStat,
});

}  // namespace
}  // namespace tracerd::inline commands
