// Adds up the time that probes have cost one thread or goroutine, so that it can be subtracted from
// call durations. bpf/calls/clock.h does the same in the kernel.
#pragma once

#include "daemon/kernel/probes/pairing.h"

namespace tracerd::sources::latency {

class ProbeClock {
 public:
  uint64_t cost_ns() const { return cost_ns_; }
  // Call after handling the hit, since most of its cost falls after its time stamp.
  void AddHit(uint64_t cost_ns) { cost_ns_ += cost_ns; }

  // The duration, less probe cost, of a call that has just returned on this thread or goroutine.
  uint64_t Duration(const OpenCall& call, uint32_t tid, uint64_t end_ns) {
    const uint64_t elapsed_ns = end_ns - std::min(end_ns, call.start_ns);
    // Calls that overlap without nesting are on different fibers. One fiber's probes may run while
    // another is waiting anyway, so their cost is not subtracted.
    has_fibers_ |= last_start_ns_ < call.start_ns && call.start_ns < last_end_ns_;
    last_start_ns_ = call.start_ns;
    last_end_ns_ = end_ns;
    if (has_fibers_ || call.tid != tid) return elapsed_ns;
    return elapsed_ns - std::min(elapsed_ns, cost_ns_ - std::min(cost_ns_, call.probe_cost_ns));
  }

 private:
  uint64_t cost_ns_ = 0;
  // The start and end of the call that returned last.
  uint64_t last_start_ns_ = 0;
  uint64_t last_end_ns_ = 0;
  bool has_fibers_ = false;
};

}  // namespace tracerd::sources::latency
