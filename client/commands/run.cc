#include "client/commands/measure.h"
#include "lib/spec/session_spec.h"
#include "lib/spec/toml.h"

namespace tracerd::inline commands {
namespace {

StatusOr<int> RunSpec(const Arguments& arguments) {
  if (arguments.operands.size() != 1)
    return Invalid("give one SPEC.toml; --print-spec on any verb writes one");
  Measurement measurement{.needs_target = false};
  ASSIGN_OR_RETURN(const KeyPlaces places, LoadToml(arguments.operands.front(), measurement.spec));
  // The name may still come from --detach, so the file is not blamed for lacking one.
  v1::SessionSpec named = measurement.spec;
  named.set_name(arguments.Text("detach", named.name()));
  RETURN_IF_ERROR(places.Blame("", CheckSessionSpec(named)));
  return Measure(arguments, std::move(measurement));
}

const Registered<Verb> kRun({.name = "run",
                             .summary = "run several sources, and triggers, in one session",
                             .operands = "SPEC.toml",
                             .input_files = 1,
                             .takes_command = true,
                             .options = [] { return MeasureOptions({}); },
                             .run = RunSpec,
                             .question = Question::kWhatKeepsRunning});

}  // namespace
}  // namespace tracerd::inline commands
