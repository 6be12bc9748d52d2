// How fast an event counts while a CPU is busy.
#pragma once

#include <optional>

#include "daemon/kernel/pmu/event_spec.h"

namespace tracerd::inline pmu {

// Measures events per second by spinning this thread for a millisecond; nullopt if no counter was
// available.
std::optional<uint64_t> MeasureEventSpeed(const PerfEvent& event);

}  // namespace tracerd::inline pmu
