// What one thread has been doing, to explain the waits that it ends. The older a stretch of time,
// the more coarsely it is kept, so that memory grows only with the logarithm of the time.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "lib/analysis/waits/chains.h"

namespace tracerd::inline analysis {

class ThreadPast {
 public:
  // A wait whose row stands for itself alone.
  void AddWait(uint64_t start_ns, uint64_t end_ns, const ChainTimes& times);
  // A sample, of running or of short waits. `waker` is a thread's id, or 0.
  void AddSample(uint64_t time_ns, uint32_t waker, bool is_running, const ChainTimes& times);

  // Both add `end_ns - start_ns` in all to `times`; what nothing else explains goes to `running`.
  // The first uses only the samples in that stretch, which is right on average.
  void Explain(uint64_t start_ns, uint64_t end_ns, ChainId running, ChainTimes& times) const;
  // For a wait of thread `waiter` that is too short to hold a sample: it uses those just before.
  void Estimate(uint64_t start_ns, uint64_t end_ns, uint32_t waiter, ChainId running,
                ChainTimes& times) const;

  size_t slices() const { return waits_.slices.size() + samples_.slices.size(); }

 private:
  struct Slice {
    uint64_t start_ns = 0;
    uint64_t end_ns = 0;
    uint32_t waker = 0;
    bool has_running = false;
    std::vector<std::pair<ChainId, double>> times;
  };
  struct Track {
    void Add(Slice slice);
    void Coarsen();
    // Returns how much it added.
    double AddWithin(uint64_t start_ns, uint64_t end_ns, ChainTimes& times) const;

    // In the order of their ends.
    std::vector<Slice> slices;
    size_t coarsen_at = 256;
  };

  Track waits_;
  Track samples_;
};

}  // namespace tracerd::inline analysis
