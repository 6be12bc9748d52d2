// Merges per-CPU buffers, each in time order, into one order. Records stay where they are: the
// merge sees only the time of each input's next one. Those newer than the watermark wait for the
// next round, in which another CPU may still turn up an older one.
//
//   const uint64_t watermark_ns = NowNs() - slack_ns;     // before looking at any buffer
//   merge.Run(cpus.size(), watermark_ns,
//             [&](size_t cpu) { return cpus[cpu].NextTime(); },
//             [&](size_t cpu, bool late) { Decode(cpus[cpu].Pop(), late); });
//   builder.Flush(merge.watermark_ns());
#pragma once

#include <algorithm>
#include <functional>
#include <utility>
#include <vector>

#include "lib/base/clock.h"

namespace tracerd::inline source {

class CpuMerge {
 public:
  // Takes every record up to `watermark_ns`; kNever takes them all, for the final drain.
  // `next_time(input)` returns the time of the input's next record, or kNever, and is called once
  // after each `take`. `take(input, late)` consumes that record. A record is late if it is older
  // than one already taken, or than an earlier round's watermark.
  template <typename NextTime, typename Take>
  void Run(size_t inputs, uint64_t watermark_ns, NextTime&& next_time, Take&& take) {
    const uint64_t last_ns = std::min(watermark_ns, kNever - 1);
    heap_.clear();
    for (size_t input = 0; input < inputs; ++input) {
      const uint64_t time_ns = next_time(input);
      if (time_ns <= last_ns) heap_.emplace_back(time_ns, input);
    }
    std::make_heap(heap_.begin(), heap_.end(), std::greater<>());

    while (!heap_.empty()) {
      std::pop_heap(heap_.begin(), heap_.end(), std::greater<>());
      auto [time_ns, input] = heap_.back();
      heap_.pop_back();
      // Records come in runs from one CPU, and a run needs no work on the heap.
      const uint64_t run_end_ns = heap_.empty() ? last_ns : heap_.front().first;
      do {
        const bool late = time_ns < reached_ns_;
        if (!late) reached_ns_ = time_ns;
        take(input, late);
        time_ns = next_time(input);
      } while (time_ns <= run_end_ns);
      if (time_ns <= last_ns) {
        heap_.emplace_back(time_ns, input);
        std::push_heap(heap_.begin(), heap_.end(), std::greater<>());
      }
    }
    if (watermark_ns != kNever) reached_ns_ = std::max(reached_ns_, watermark_ns);
  }

  // No record taken from now on is older than this, unless it is flagged late.
  uint64_t watermark_ns() const { return reached_ns_; }

 private:
  std::vector<std::pair<uint64_t, size_t>> heap_;
  uint64_t reached_ns_ = 0;
};

}  // namespace tracerd::inline source
