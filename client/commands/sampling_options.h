// The options that say how to take samples, for `profile` and for `calls --profile`.
#pragma once

#include <vector>

#include "client/cli/arguments.h"
#include "tracerd/v1/spec.pb.h"

namespace tracerd::inline commands {

// -e, -F, -c, -g, --off-cpu, --wall, --call-graph, --stack-size and --no-inline.
std::vector<Option> SamplingOptions();

// At most one is not 0.
struct SampleRate {
  uint32_t frequency = 0;
  uint64_t period = 0;
};

// From -F and -c, which `mem` has too.
StatusOr<SampleRate> ReadSampleRate(const Arguments& arguments);

// Adds a samples source to `spec` for each event that was named, or one for the default event.
Status AddSampleSources(const Arguments& arguments, v1::SessionSpec& spec);

}  // namespace tracerd::inline commands
