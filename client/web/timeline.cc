#include "client/web/timeline.h"

#include <algorithm>

#include "lib/base/clock.h"
#include "lib/base/text.h"

namespace tracerd::inline web {
namespace {

constexpr uint64_t kMaxSteps = 360;
// Each with its place in its map.
constexpr size_t kGroupBytes = 160;
constexpr size_t kSumBytes = 32;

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

void NoteOnce(Timeline& timeline, std::string_view text) {
  if (std::ranges::count(timeline.notes, text) == 0) timeline.notes.emplace_back(text);
}

size_t BytesOf(const std::string& group, const Timeline::Sums& sums) {
  return kGroupBytes + group.size() + sums.size() * kSumBytes;
}

// Metrics have different units, so a group's size is its largest share of any one of them.
void MergeSmallerHalf(Timeline& timeline) {
  std::map<Metric, double> totals;
  for (const auto& [group, sums] : timeline.groups) {
    for (const auto& [place, sum] : sums) totals[place.first] += sum;
  }
  std::vector<std::pair<double, std::string>> sizes;
  for (const auto& [group, sums] : timeline.groups) {
    std::map<Metric, double> own;
    for (const auto& [place, sum] : sums) own[place.first] += sum;
    double share = 0;
    for (const auto& [metric, sum] : own) {
      if (sum > 0) share = std::max(share, sum / totals[metric]);
    }
    sizes.emplace_back(share, group);
  }
  std::ranges::sort(sizes);
  sizes.resize((sizes.size() + 1) / 2);
  for (const auto& [share, group] : sizes) {
    const auto merged = timeline.groups.extract(group);
    timeline.group_bytes -= BytesOf(group, merged.mapped());
    for (const auto& [place, sum] : merged.mapped()) timeline.rest[place] += sum;
  }
  NoteOnce(timeline, "There were too many groups, so part of a small one may be in all the rest.");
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

void Timeline::AddToGroup(const std::string& group, Metric metric, WallRange during,
                          double amount) {
  const auto [entry, is_new] = groups.try_emplace(group);
  if (!is_new) group_bytes -= BytesOf(group, entry->second);
  Add(entry->second, metric, during, amount);
  group_bytes += BytesOf(group, entry->second);
  if (group_bytes > max_group_bytes) MergeSmallerHalf(*this);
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
  if (!range.Holds(time_ns)) return;
  if (marks.size() >= kMaxMarks)
    NoteOnce(*this, "Only the last 1,000 kills for lack of memory are marked.");
  if (marks.size() >= 2 * kMaxMarks) {
    std::ranges::stable_sort(marks, {}, &Mark::time_ns);
    marks.erase(marks.begin(), marks.end() - kMaxMarks);
  }
  std::string text = fmt::format("Killed for lack of memory: {} {}", comm, pid);
  if (!group.empty()) text += fmt::format(" in {}", group);
  if (!host.empty()) text += fmt::format(" on {}", host);
  marks.push_back({time_ns, Printable(text)});
}

}  // namespace tracerd::inline web
