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

  // `place.cpu` is ignored. The side-band event starts at once; OpenEvents leaves its events
  // disabled.
  Status OpenSideBand(const PerfEventRequest& request, PerfPlace place);
  // Opens the `is_uprobe` events if `set` is a UprobeSet's number, and the other events if it is 0.
  Status OpenEvents(const std::vector<PerfEventRequest>& events, PerfPlace place, EventIds& ids,
                    uint32_t set = 0);
  // Does nothing if `hook` is null.
  void OpenHookOutput(SampleHook* hook) const;
  void CloseSideBand();
  // Returns the ids of the events that it closed.
  std::vector<uint64_t> CloseEvents(uint32_t set = 0);
  size_t fds() const { return events_.size() + side_band_events_.size(); }
  Status Enable(uint32_t set = 0) const;
  // Disables the events of every set.
  Status Disable() const;

  // How many records did not fit in the ring, closed events included; 0 if the kernel does not
  // count them.
  uint64_t CountLostSamples() const;
  uint64_t CountLostSideBand() const;

  // When a CPU goes offline its CPU-wide events stop for good, and the only sign is that their
  // enabled time stops advancing. Watch opens an event to serve as that clock, and Ended checks it.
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
    // From SampleHook::Offer.
    std::shared_ptr<void> offer;
  };

  explicit PerfCpu(uint32_t number) : number_(number) {}

  // Returns Aborted if another attempt may succeed.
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
  // How far `clock_` was behind CLOCK_MONOTONIC at the last check.
  uint64_t clock_lag_ns_ = 0;
};

}  // namespace tracerd::inline perf
