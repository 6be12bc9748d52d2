// Counts the samples that one CPU's ring has lost, and tracks whether a full ring could be the
// cause.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

namespace tracerd::inline perf_records {

class RingLoss {
 public:
  explicit RingLoss(uint64_t ring_bytes) : ring_bytes_(ring_bytes) {}

  // Call BeginRound and EndRound around each pass over the ring. `front_bytes` is the size of the
  // oldest record, or 0.
  void BeginRound(uint64_t unread_bytes, uint64_t front_bytes) {
    unread_at_start_ = unread_bytes;
    largest_record_bytes_ = std::max(largest_record_bytes_, front_bytes);
    if (unread_bytes == 0) return;
    is_full_ = HasNoRoom(unread_bytes);
    unsettled_ |= is_full_;
  }
  // The ring may have filled during the round, but only if the bytes unread at its start and at its
  // end add up to a full ring.
  void EndRound(uint64_t unread_bytes) { ever_full_ |= HasNoRoom(unread_at_start_ + unread_bytes); }

  // Whether the ring was full when it last held records. A loss may then be unreported: the kernel
  // writes a LOST record only before the next record that fits, which may never come.
  bool is_full() const { return is_full_; }
  // Whether the ring has been full since the last OnKernelCount.
  bool unsettled() const { return unsettled_; }

  // Both return the number of lost samples that no earlier call has reported.
  uint64_t OnLostRecord(uint64_t count) { return Reach(recorded_ += count); }
  uint64_t OnKernelCount(uint64_t total) {
    unsettled_ = false;
    return Reach(total);
  }

  // The loss that a larger ring would not have prevented.
  uint64_t lost_with_room() const { return ever_full_ ? 0 : reported_; }

 private:
  bool HasNoRoom(uint64_t bytes) const { return bytes + 2 * largest_record_bytes_ >= ring_bytes_; }
  uint64_t Reach(uint64_t total) {
    return total > reported_ ? total - std::exchange(reported_, total) : 0;
  }

  uint64_t ring_bytes_;
  uint64_t largest_record_bytes_ = 0;
  uint64_t unread_at_start_ = 0;
  bool is_full_ = false;
  bool unsettled_ = false;
  bool ever_full_ = false;
  uint64_t recorded_ = 0;
  uint64_t reported_ = 0;
};

}  // namespace tracerd::inline perf_records
