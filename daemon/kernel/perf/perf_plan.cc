#include "daemon/kernel/perf/perf_plan.h"

#include <unistd.h>

#include <bit>

#include "daemon/policy/permissions.h"
#include "lib/perf/perf_attr.h"
#include "lib/spec/sample_rate.h"
#include "lib/stream/schema.h"

namespace tracerd::inline perf {
namespace {

// perf_swevent_start_hrtimer silently raises any shorter period to this value.
constexpr uint64_t kMinClockPeriodNs = 10 * kMicrosecond;

void KeepToOwnScope(perf_event_attr& attr) {
  attr.exclude_callchain_kernel = true;
  attr.sample_type &= ~uint64_t{PERF_SAMPLE_REGS_INTR | PERF_SAMPLE_PHYS_ADDR};
  attr.sample_regs_intr = 0;
  if (!IsSoftwareEvent(attr)) {
    attr.exclude_kernel = attr.exclude_hv = true;
  }
}

void ClampRate(PerfEventRequest& event, v1::Grant& grant) {
  perf_event_attr& attr = event.attr;
  if (!TakesSamples(attr) || !(attr.freq || IsClock(attr))) return;
  uint64_t max_hz = MaxSampleRate();
  if (IsClock(attr)) max_hz = std::min(max_hz, kSecond / kMinClockPeriodNs);
  const uint64_t asked_hz = attr.freq ? attr.sample_freq : kSecond / attr.sample_period;
  if (asked_hz <= max_hz) return;
  attr.sample_period = attr.freq ? max_hz : (kSecond + max_hz - 1) / max_hz;
  const std::string instead =
      attr.freq && asked_hz == kHighestFrequency ? "" : fmt::format(", not {} Hz", asked_hz);
  *grant.add_notes() =
      MakeNote("clamped_rate", fmt::format("sampling {} at {} Hz{}: the kernel allows no more (see "
                                           "kernel.perf_event_max_sample_rate)",
                                           Printable(event.name), max_hz, instead));
}

}  // namespace

Status PrepareEvents(const SourceContext& context, std::vector<PerfEventRequest>& events) {
  uint64_t shared_fields = PERF_SAMPLE_TID | PERF_SAMPLE_TIME;
  if (events.size() > 1) shared_fields |= PERF_SAMPLE_IDENTIFIER;
  for (const PerfEventRequest& event : events) {
    shared_fields |= event.attr.sample_type & PERF_SAMPLE_IP;
  }
  if (!events.empty()) events.front().joins_group = false;

  const Target& target = context.target;
  for (PerfEventRequest& event : events) {
    perf_event_attr& attr = event.attr;
    if (attr.sample_type & kUnparsedSampleFields) {
      return Unsupported("{}: branch stacks and AUX data cannot be read", Printable(event.name));
    }
    // A record's CPU is that of its ring.
    attr.sample_type &= ~uint64_t{PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID |
                                  PERF_SAMPLE_CPU};
    attr.sample_type |= shared_fields;
    attr.size = sizeof(attr);
    attr.sample_id_all = attr.use_clockid = true;
    attr.clockid = CLOCK_MONOTONIC;
    attr.task = attr.comm = attr.mmap = attr.mmap2 = attr.mmap_data = false;
    attr.wakeup_events = 0;
    attr.disabled = !event.joins_group;
    attr.inherit = target.kind == Target::kProcesses && !event.no_inherit;
    attr.enable_on_exec = attr.disabled && target.from_exec && !context.session.paused();
    if (KernelCountsLostSamples()) attr.read_format |= PERF_FORMAT_LOST;
    if (!PermissionsOf(context.caller).see_kernel_addresses) KeepToOwnScope(attr);
    ClampRate(event, context.grant);
  }
  return OkStatus();
}

uint64_t SampleRateOf(const std::vector<PerfEventRequest>& events) {
  uint64_t rate = 0;
  for (const PerfEventRequest& event : events) {
    const perf_event_attr& attr = event.attr;
    if (attr.freq) rate += attr.sample_freq;
    if (!attr.freq && TakesSamples(attr) && IsClock(attr)) rate += kSecond / attr.sample_period;
  }
  return rate;
}

uint64_t LeastRingBytes(const std::vector<PerfEventRequest>& events) {
  uint64_t bytes = getpagesize();
  for (const PerfEventRequest& event : events) {
    if (event.attr.sample_type & PERF_SAMPLE_STACK_USER) {
      bytes = std::max<uint64_t>(bytes, 2 * (event.attr.sample_stack_user + 2 * kKiB));
    }
  }
  return std::bit_ceil(bytes);
}

}  // namespace tracerd::inline perf
