// Helpers for perf_event_attr: kinds of event, and sampling rates.
#pragma once

#include <linux/perf_event.h>

#include "lib/base/status.h"

namespace tracerd::inline perf_records {

// With this sample_type, an inherited event stops the kernel from swapping the events of related
// tasks (see daemon/kernel/probes/context_swaps.h). Before Linux 6.12 it is refused with EINVAL.
inline constexpr uint64_t kForbidsContextSwaps = PERF_SAMPLE_READ | PERF_SAMPLE_TID;

inline bool TakesSamples(const perf_event_attr& attr) { return attr.sample_period != 0; }

inline bool IsClock(const perf_event_attr& attr) {
  return attr.type == PERF_TYPE_SOFTWARE &&
         (attr.config == PERF_COUNT_SW_CPU_CLOCK || attr.config == PERF_COUNT_SW_TASK_CLOCK);
}

// These events need no hardware counter, so any number of them can run at once.
inline bool IsSoftwareEvent(const perf_event_attr& attr) {
  return attr.type == PERF_TYPE_SOFTWARE || attr.type == PERF_TYPE_TRACEPOINT;
}

// The sampling rate from a spec; 0 means not given.
struct SamplingRate {
  uint64_t frequency = 0;
  uint64_t period = 0;

  Status Check() const {
    if (frequency != 0 && period != 0) {
      return Invalid("give a frequency or a period to sample at, not both");
    }
    return period > INT64_MAX ? Invalid("a period must be under 2^63") : OkStatus();
  }

  // With neither given it samples at `default_frequency`, or every event if that is 0.
  void ApplyTo(perf_event_attr& attr, uint64_t default_frequency) const {
    const uint64_t hz = frequency != 0 || period != 0 ? frequency : default_frequency;
    attr.freq = hz != 0;
    attr.sample_period = attr.freq ? hz : std::max<uint64_t>(period, 1);
  }
};

}  // namespace tracerd::inline perf_records
