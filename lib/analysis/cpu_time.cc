#include "lib/analysis/cpu_time.h"

#include <algorithm>
#include <cmath>

#include "lib/base/text.h"
#include "lib/stream/schema.h"

namespace tracerd::inline analysis {
namespace {

// Every soft interrupt, device interrupt and timer passes through one of these.
constexpr std::string_view kInterruptFunctions[] = {
    "__do_softirq", "handle_softirqs", "__handle_irq_event_percpu", "hrtimer_interrupt"};

// How the names start of the idle loop, and of where it waits, for samples without callers.
constexpr std::string_view kIdleFunctions[] = {"do_idle",
                                               "cpu_startup_entry",
                                               "cpuidle_",
                                               "default_idle",
                                               "arch_cpu_idle",
                                               "cpu_do_idle",
                                               "cpu_idle_poll",
                                               "poll_idle",
                                               "intel_idle",
                                               "mwait_idle",
                                               "acpi_idle_",
                                               "acpi_safe_halt",
                                               "acpi_processor_ffh_cstate_enter",
                                               "io_idle",
                                               "native_safe_halt",
                                               "pv_native_safe_halt"};

constexpr double kStepsPerDoubling = 32;
constexpr uint64_t kLeastSpans = 20;
// The top speed is that of this share of the spans, so that a few odd ones do not set it.
constexpr double kFastestShare = 0.05;
// A span that is slower than this share of the top speed had a sleep in it, not a slower clock.
constexpr double kLeastBusySpeed = 0.75;
// Some kernels report the next period in place of the last, which is harmless while it is steady.
constexpr double kMaxPeriodChange = 0.1;

}  // namespace

bool CountsCycles(std::string_view event) {
  for (const std::string_view part : Split(event.substr(0, event.find(':')), '/')) {
    if (part == "cycles" || part == "cpu-cycles" || part == "ref-cycles") return true;
  }
  return false;
}

IdleSamples::IdleSamples(const Rows& rows)
    : rows_(rows),
      tid_field_(rows.schema.Field("tid")),
      comm_field_(rows.schema.Field("comm")),
      stack_field_(rows.schema.Field("stack")),
      samples_time_(FindProperty(rows.schema.proto().properties(), "unit") == "ns" ||
                    CountsCycles(rows.schema.name())),
      has_outside_tasks_(FindNumber(rows.segment.grant().properties(), kInPidNamespaceProperty)),
      is_busy_only_(FindNumber(rows.schema.proto().properties(), kBusyOnlyProperty)) {}

IdleSamples::Kind IdleSamples::KindOf(size_t row) const {
  if (is_busy_only_) return kNotIdle;
  // A task that has been reaped and is still on its way out has neither an id nor a name.
  if (rows_.value(row, tid_field_) != 0 || rows_.text(row, comm_field_).empty()) return kNotIdle;
  const Segment& segment = rows_.segment;
  bool in_interrupt = false;
  bool is_idle_task = !has_outside_tasks_;
  for (const uint32_t frame : segment.stack(rows_.value(row, stack_field_)).frames()) {
    for (const v1::Location& location : segment.frame(frame).locations()) {
      const std::string_view function = segment.text(location.function());
      in_interrupt |= std::ranges::count(kInterruptFunctions, function) != 0;
      is_idle_task = is_idle_task || std::ranges::any_of(kIdleFunctions, [&](auto start) {
                       return function.starts_with(start);
                     });
    }
  }
  if (!is_idle_task) return kOutside;
  if (!samples_time_) return kNotIdle;
  return in_interrupt ? kInterrupt : kWaiting;
}

std::string_view IdleSamples::NameOf(size_t row, Kind kind) const {
  if (kind == kInterrupt) return "[interrupts]";
  return kind == kOutside ? "[outside]" : rows_.text(row, comm_field_);
}

void CycleClock::Add(uint64_t cpu, uint64_t tid, uint64_t time_ns, uint64_t cycles) {
  const Sample last = std::exchange(last_by_cpu_[cpu], {tid, time_ns, cycles});
  // Each thread may have a counter of its own.
  if (last.tid != tid || last.cycles == 0 || time_ns <= last.time_ns) return;
  if (std::abs(static_cast<double>(cycles) / last.cycles - 1) > kMaxPeriodChange) return;
  const double ns = time_ns - last.time_ns;
  Spans& spans = spans_[static_cast<int>(std::floor(std::log2(cycles / ns) * kStepsPerDoubling))];
  spans = {spans.count + 1, spans.cycles + cycles, spans.ns + ns};
}

CycleClock::Spans CycleClock::SpansFrom(double least_per_ns) const {
  Spans sum;
  for (const auto& [step, spans] : spans_) {
    if (spans.cycles / spans.ns < least_per_ns) break;
    sum = {sum.count + spans.count, sum.cycles + spans.cycles, sum.ns + spans.ns};
  }
  return sum;
}

std::optional<double> CycleClock::CyclesPerNs() const {
  const double wanted = std::max<double>(kLeastSpans, kFastestShare * SpansFrom(0).count);
  double top = probed_per_ns_;
  for (double seen = 0; const auto& [step, spans] : spans_) {
    if ((seen += spans.count) < wanted) continue;
    top = std::max(top, spans.cycles / spans.ns);
    break;
  }
  if (top == 0) return std::nullopt;
  const Spans busy = SpansFrom(kLeastBusySpeed * top);
  // Work that always comes in bursts shorter than a period leaves no span without a sleep.
  return busy.count >= kLeastSpans ? busy.cycles / busy.ns : top;
}

}  // namespace tracerd::inline analysis
