// Estimates what probes cost a program. The least time between two hits on one thread is nearly all
// the probe's own.
#pragma once

#include <sys/types.h>

#include <string>

#include "lib/base/clock.h"
#include "lib/base/units.h"

namespace tracerd {

class ProbeCost {
 public:
  void OnHit(pid_t tid, uint64_t time_ns) {
    ++hits_;
    if (tid == last_tid_) closest_ns_ = std::min(closest_ns_, time_ns - last_hit_ns_);
    last_tid_ = tid;
    last_hit_ns_ = time_ns;
  }
  uint64_t hits() const { return hits_; }

  // The text of a note.
  std::string Describe() const {
    const std::string cost =
        closest_ns_ <= kLongestTrapNs
            ? fmt::format("about {} each going by the closest two, or {} in all",
                          FormatDuration(closest_ns_), FormatDuration(closest_ns_ * hits_))
            : "typically 1 to 5 us each";
    return fmt::format(
        "the probes were hit {} times, at a cost of {}; that inflates the times of short functions "
        "that are called often",
        FormatCount(hits_), cost);
  }

 private:
  // Hits that are further apart than this say nothing of what a probe costs.
  static constexpr uint64_t kLongestTrapNs = 50 * kMicrosecond;

  uint64_t hits_ = 0;
  pid_t last_tid_ = -1;
  uint64_t last_hit_ns_ = 0;
  uint64_t closest_ns_ = kNever;
};

}  // namespace tracerd
