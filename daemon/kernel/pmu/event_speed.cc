#include "daemon/kernel/pmu/event_speed.h"

#include <unistd.h>

#include "daemon/kernel/perf/guest_fallback.h"
#include "lib/base/clock.h"

namespace tracerd::inline pmu {
namespace {

constexpr uint64_t kSpinNs = kMillisecond;

struct Reading {
  uint64_t count = 0;
  uint64_t running_ns = 0;
};

Reading ReadCounter(const Fd& counter) {
  Reading reading;
  return read(counter.get(), &reading, sizeof(reading)) == sizeof(reading) ? reading : Reading();
}

}  // namespace

std::optional<uint64_t> MeasureEventSpeed(const PerfEvent& event) {
  // On a hybrid CPU, only the encoding for this thread's kind of core runs.
  for (const EventEncoding& encoding : event.encodings) {
    perf_event_attr attr = MakePerfAttr(encoding.attr.type, encoding.attr.config);
    attr.read_format = PERF_FORMAT_TOTAL_TIME_RUNNING;
    attr.exclude_guest = true;
    const StatusOr<Fd> counter = OpenAllowingGuests(attr, {.tid = 0}, event.name);
    if (!counter.ok()) continue;
    const Reading before = ReadCounter(*counter);
    const uint64_t end_ns = ClockNs(CLOCK_THREAD_CPUTIME_ID) + kSpinNs;
    while (ClockNs(CLOCK_THREAD_CPUTIME_ID) < end_ns) {
    }
    const Reading after = ReadCounter(*counter);
    if (after.running_ns < before.running_ns + kSpinNs / 2) continue;
    return static_cast<uint64_t>(static_cast<double>(after.count - before.count) * kSecond /
                                 static_cast<double>(after.running_ns - before.running_ns));
  }
  return std::nullopt;
}

}  // namespace tracerd::inline pmu
