#include "lib/analysis/waits/thread_past.h"

#include <algorithm>
#include <ranges>

#include "lib/base/clock.h"

namespace tracerd::inline analysis {
namespace {

// A slice may grow to this fraction of its age.
constexpr uint64_t kAgesPerSlice = 16;
constexpr size_t kSamplesInEstimate = 32;
// Stands in for the sample that a thread which runs only briefly has not had yet.
constexpr double kUnsampledRunningNs = 1 * kMillisecond;

}  // namespace

void ThreadPast::Track::Add(Slice slice) {
  if (!slices.empty()) slice.end_ns = std::max(slice.end_ns, slices.back().end_ns);
  slices.push_back(std::move(slice));
  if (slices.size() < coarsen_at) return;
  Coarsen();
  coarsen_at = std::max(coarsen_at, 2 * slices.size());
}

void ThreadPast::Track::Coarsen() {
  const uint64_t now_ns = slices.back().end_ns;
  std::vector<Slice> merged;
  for (size_t first = 0, end = 0; first < slices.size(); first = end) {
    Slice& slice = merged.emplace_back(std::move(slices[first]));
    ChainTimes times(slice.times.begin(), slice.times.end());
    for (end = first + 1; end < slices.size(); ++end) {
      const Slice& next = slices[end];
      if (next.end_ns - slice.start_ns > (now_ns - next.end_ns) / kAgesPerSlice) break;
      slice.end_ns = next.end_ns;
      slice.has_running |= next.has_running;
      if (slice.waker != next.waker) slice.waker = 0;
      for (const auto& [chain, ns] : next.times) times[chain] += ns;
    }
    slice.times.assign(times.begin(), times.end());
  }
  slices = std::move(merged);
}

double ThreadPast::Track::AddWithin(uint64_t start_ns, uint64_t end_ns, ChainTimes& times) const {
  double added_ns = 0;
  auto slice = std::ranges::upper_bound(slices, start_ns, {}, &Slice::end_ns);
  for (; slice != slices.end() && slice->start_ns <= end_ns; ++slice) {
    const uint64_t length_ns = slice->end_ns - slice->start_ns;
    const uint64_t inside_ns =
        std::min(end_ns, slice->end_ns) - std::max(start_ns, slice->start_ns);
    const double part =
        length_ns == 0 ? 1 : static_cast<double>(inside_ns) / static_cast<double>(length_ns);
    if (part == 0) continue;
    for (const auto& [chain, ns] : slice->times) {
      times[chain] += ns * part;
      added_ns += ns * part;
    }
  }
  return added_ns;
}

void ThreadPast::AddWait(uint64_t start_ns, uint64_t end_ns, const ChainTimes& times) {
  waits_.Add({.start_ns = start_ns, .end_ns = end_ns, .times = {times.begin(), times.end()}});
}

void ThreadPast::AddSample(uint64_t time_ns, uint32_t waker, bool is_running,
                           const ChainTimes& times) {
  samples_.Add({time_ns, time_ns, waker, is_running, {times.begin(), times.end()}});
}

void ThreadPast::Explain(uint64_t start_ns, uint64_t end_ns, ChainId running,
                         ChainTimes& times) const {
  const double waited_ns = waits_.AddWithin(start_ns, end_ns, times);
  const double sampled_ns = samples_.AddWithin(start_ns, end_ns, times);
  times[running] += static_cast<double>(end_ns - start_ns) - waited_ns - sampled_ns;
}

void ThreadPast::Estimate(uint64_t start_ns, uint64_t end_ns, uint32_t waiter, ChainId running,
                          ChainTimes& times) const {
  const double rest_ns =
      static_cast<double>(end_ns - start_ns) - waits_.AddWithin(start_ns, end_ns, times);
  ChainTimes recent;
  double recent_ns = 0;
  bool has_running = false;
  for (const Slice& slice :
       samples_.slices | std::views::reverse | std::views::take(kSamplesInEstimate)) {
    // The two threads cannot have been waiting for each other at once.
    if (slice.waker == waiter) continue;
    has_running |= slice.has_running;
    for (const auto& [chain, ns] : slice.times) {
      recent[chain] += ns;
      recent_ns += ns;
    }
  }
  if (!has_running || recent_ns <= 0) {
    recent[running] += kUnsampledRunningNs;
    recent_ns = std::max(recent_ns, 0.0) + kUnsampledRunningNs;
  }
  for (const auto& [chain, ns] : recent) times[chain] += ns * rest_ns / recent_ns;
}

}  // namespace tracerd::inline analysis
