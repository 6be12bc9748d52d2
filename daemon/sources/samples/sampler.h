// From a SamplesSpec to an open reader: checks the spec, chooses the event and sizes the rings.
#pragma once

#include <memory>
#include <string>

#include "daemon/kernel/perf/perf_reader.h"
#include "daemon/stacks/sample_stacks.h"

namespace tracerd::sources::samples {

// Not a round number, so that sampling does not run in lockstep with timer-driven work.
inline constexpr uint32_t kDefaultFrequency = 999;

struct Sampler {
  std::unique_ptr<PerfReader> reader;
  // The event that is really sampled.
  std::string event;
  // The unit of a sample's period: "ns" or "events".
  std::string unit;
  StackOptions stacks;
};

StatusOr<StackOptions> CheckSamplesSpec(const v1::SamplesSpec& spec);

// Fills in the grant, with a note if the event is not the one that was asked for.
StatusOr<Sampler> OpenSampler(const SourceContext& context, const StackOptions& stacks);

}  // namespace tracerd::sources::samples
