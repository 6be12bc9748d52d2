// How fast an event counts while a CPU is busy.
#pragma once

#include <optional>

#include "daemon/kernel/pmu/event_spec.h"

namespace tracerd::inline pmu {

// In events a second, from a millisecond's spin of this thread. Nothing if it got no counter.
std::optional<uint64_t> MeasureEventSpeed(const PerfEvent& event);

}  // namespace tracerd::inline pmu
