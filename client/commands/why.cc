// tracerctl why: where the wall time went, and who is to blame.
#include "client/commands/measure.h"
#include "client/commands/sampling_options.h"

namespace tracerd::inline commands {
namespace {

std::vector<Option> WhyOptions() {
  return JoinOptions({{{"freq", 'F', "HZ", "samples of running threads per second"},
                       {"summary", 0, "", "only add up each thread's time by state"}},
                      MeasureOptions({v1::SourceSpec::kWaits})});
}

StatusOr<int> RunWhy(const Arguments& arguments) {
  Measurement measurement;
  v1::WaitsSpec& spec = *measurement.spec.add_sources()->mutable_waits();
  ASSIGN_OR_RETURN(const SampleRate rate, ReadSampleRate(arguments));
  spec.set_frequency(rate.frequency);
  spec.set_summary(arguments.Has("summary"));
  return Measure(arguments, std::move(measurement));
}

const Registered<Verb> kWhy({.name = "why",
                             .summary = "say where the wall time went, and who is to blame",
                             .takes_command = true,
                             .options = WhyOptions,
                             .run = RunWhy,
                             .question = Question::kWhereIsTheTime});

}  // namespace
}  // namespace tracerd::inline commands
