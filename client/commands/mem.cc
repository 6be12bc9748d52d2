// tracerctl mem: sample data addresses, and find the hot pages.
#include "client/commands/measure.h"
#include "client/commands/sampling_options.h"
#include "client/reports/output_names.h"
#include "lib/base/text.h"

namespace tracerd::inline commands {
namespace {

std::vector<Option> MemOptions() {
  return JoinOptions(
      {{{"method", 0, "METHOD",
         "auto (default: pmu where it works, else timer), pmu, timer or faults"},
        {"event", 'e', "EVENT,...", "sample these instead of the PMU's loads and stores"},
        {"count", 'c', "PERIOD", "events, nanoseconds or faults per sample; needs --method or -e"},
        {"freq", 'F', "HZ", "samples per second, or max"}},
       MeasureOptions({v1::SourceSpec::kMemory})});
}

StatusOr<v1::MemorySpec> ParseMemorySpec(const Arguments& arguments) {
  ASSIGN_OR_RETURN(const std::string method,
                   arguments.Choice("method", {"auto", "pmu", "timer", "faults"}));
  ASSIGN_OR_RETURN(const SampleRate rate, ReadSampleRate(arguments));
  v1::MemorySpec spec;
  spec.set_method(method);
  spec.set_frequency(rate.frequency);
  spec.set_period(rate.period);
  for (const std::string& events : arguments.All("event")) spec.add_events(Printable(events));
  return spec;
}

StatusOr<int> RunMem(const Arguments& given) {
  Measurement measurement;
  ASSIGN_OR_RETURN(*measurement.spec.add_sources()->mutable_memory(), ParseMemorySpec(given));
  // These views are CSV even as text, so a command's own output must be kept out of them.
  Arguments arguments = given;
  const std::string view = arguments.Text("view");
  if ((view == "samples" || view == "growth") && ChosenFormat(arguments) == Format::kText) {
    arguments.options.push_back({"format", FormatName(Format::kCsv)});
  }
  return Measure(arguments, std::move(measurement));
}

const Registered<Verb> kMem({.name = "mem",
                             .summary = "sample data addresses, and find the hot pages",
                             .takes_command = true,
                             .options = MemOptions,
                             .run = RunMem,
                             .question = Question::kWhereIsTheTime});

}  // namespace
}  // namespace tracerd::inline commands
