// Turns a reader's request into what the kernel is asked for.
#pragma once

#include <vector>

#include "daemon/kernel/perf/perf_reader.h"

namespace tracerd::inline perf {

// Gives all events one clock and one layout up to their time, keeps scope `own` to what it may see,
// and clamps rates to the kernel's limit, with a note in the grant.
Status PrepareEvents(const SourceContext& context, std::vector<PerfEventRequest>& events);

// Samples a second on each CPU, for the events that are driven by a frequency or a clock.
uint64_t SampleRateOf(const std::vector<PerfEventRequest>& events);

// The smallest ring that holds two of the events' largest records.
uint64_t LeastRingBytes(const std::vector<PerfEventRequest>& events);

}  // namespace tracerd::inline perf
