// All that a reader has open on one CPU: its two rings, and the events that write to them.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <memory>
#include <optional>
#include <vector>

#include "daemon/kernel/perf/perf_reader.h"
#include "daemon/kernel/perf/perf_ring.h"

namespace tracerd::inline perf {

// From the id in a sample to the index of its event in the request.
using EventIds = absl::flat_hash_map<uint64_t, uint32_t>;

struct RingSizes {
  // 0: the CPU is not sampled, and has only the side-band ring.
  uint64_t sample_bytes = 0;
  uint64_t side_band_bytes = 0;
  // Wake for each side-band record, and not only when the ring is filling.
  bool prompt_side_band = false;
};

class PerfCpu {
 public:
  static StatusOr<PerfCpu> Create(uint32_t number, const RingSizes& sizes);

  uint32_t number() const { return number_; }
  // Null if it is not sampled.
  PerfRing* samples() const { return samples_.get(); }
  PerfRing& side_band() const { return *side_band_; }

  // `place` is without its CPU. The side-band event starts at once; the others are left disabled.
  Status OpenSideBand(const perf_event_attr& attr, PerfPlace place);
  // `set` is that of a UprobeSet for the events that have `is_uprobe`, or 0 for the others.
  Status OpenEvents(const std::vector<PerfEventRequest>& events, PerfPlace place, EventIds& ids,
                    uint32_t set = 0);
  void CloseSideBand();
  // Returns their ids.
  std::vector<uint64_t> CloseEvents(uint32_t set = 0);
  size_t fds() const { return events_.size() + side_band_events_.size(); }
  Status Enable(uint32_t set = 0) const;
  // Every set.
  Status Disable() const;

  // The kernel's counts of what did not fit, closed events included; 0 if it keeps none.
  uint64_t CountLostSamples() const;
  uint64_t CountLostSideBand() const;

  // Going offline ends a CPU's own events for good, and nothing says so but a clock that stands
  // still. Watch opens such a clock, and Ended tells whether it has stopped.
  Status Watch();
  bool watched() const { return clock_.valid(); }
  bool Ended();

 private:
  struct Event {
    Fd fd;
    bool leads_group = false;
    // Which word of a read is its count of lost samples; 0 for none.
    uint32_t lost_word = 0;
    uint32_t set = 0;
    uint64_t id = 0;
  };

  explicit PerfCpu(uint32_t number) : number_(number) {}

  // Aborted if it is worth another attempt.
  Status TryEvents(const std::vector<PerfEventRequest>& events, PerfPlace place, bool may_retry,
                   uint32_t set, EventIds& ids, std::vector<Event>& opened);

  uint32_t number_;
  std::unique_ptr<PerfRing> samples_;
  std::unique_ptr<PerfRing> side_band_;
  std::vector<Event> events_;
  std::vector<Fd> side_band_events_;
  uint64_t closed_lost_samples_ = 0;
  uint64_t closed_lost_side_band_ = 0;
  Fd clock_;
  // How far that clock was behind CLOCK_MONOTONIC at the last look.
  uint64_t clock_lag_ns_ = 0;
};

}  // namespace tracerd::inline perf
