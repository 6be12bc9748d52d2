#include "client/web/timeline.h"

#include "lib/base/clock.h"
#include "lib/base/text.h"

namespace tracerd::inline web {
namespace {

constexpr uint64_t kMaxSteps = 360;

uint64_t RoundStep(uint64_t least_ns) {
  for (const uint64_t unit : {kMillisecond, 10 * kMillisecond, 100 * kMillisecond}) {
    for (const uint64_t count : {1, 2, 5}) {
      if (count * unit >= least_ns) return count * unit;
    }
  }
  for (const uint64_t unit : {kSecond, kMinute}) {
    for (const uint64_t count : {1, 2, 5, 10, 20, 30}) {
      if (count * unit >= least_ns) return count * unit;
    }
  }
  return (least_ns + kHour - 1) / kHour * kHour;
}

// Calls `take(step, overlap_ns)` for each step that `during` touches.
template <typename Take>
void ForEachStep(const TimeGrid& grid, WallRange during, Take take) {
  const WallRange part = during.Within(grid.all());
  if (part.empty()) return;
  const uint32_t last = (part.until_ns - 1 - grid.start_ns) / grid.step_ns;
  for (uint32_t step = (part.since_ns - grid.start_ns) / grid.step_ns; step <= last; ++step) {
    take(step, static_cast<double>(part.Within(grid.StepAt(step)).length_ns()));
  }
}

}  // namespace

TimeGrid TimeGrid::Over(WallRange range, uint64_t least_step_ns) {
  const uint64_t step_ns = RoundStep(std::max(least_step_ns, range.length_ns() / kMaxSteps));
  const uint64_t start_ns = range.since_ns - range.since_ns % step_ns;
  return {start_ns, step_ns, (range.until_ns - start_ns + step_ns - 1) / step_ns};
}

void Timeline::Add(Sums& sums, Metric metric, WallRange during, double amount) const {
  ForEachStep(grid, during, [&](uint32_t step, double overlap_ns) {
    sums[{metric, step}] += amount * overlap_ns / static_cast<double>(during.length_ns());
  });
}

void Timeline::Cover(size_t host, WallRange during, double share) {
  std::vector<double>& covered = covered_ns[host];
  covered.resize(grid.steps);
  ForEachStep(grid, during, [&](uint32_t step, double overlap_ns) {
    covered[step] = std::max(0.0, covered[step] + share * overlap_ns);
  });
}

void Timeline::MarkOomKill(uint64_t time_ns, std::string_view host, std::string_view comm,
                           uint64_t pid, std::string_view group) {
  std::string text = fmt::format("Killed for lack of memory: {} {}", comm, pid);
  if (!group.empty()) text += fmt::format(" in {}", group);
  if (!host.empty()) text += fmt::format(" on {}", host);
  marks.push_back({time_ns, Printable(text)});
}

}  // namespace tracerd::inline web
