// What one CPU's ring of samples has lost, and whether a lack of room can have been the cause.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

namespace tracerd::inline perf_records {

class RingLoss {
 public:
  explicit RingLoss(uint64_t ring_bytes) : ring_bytes_(ring_bytes) {}

  // Around each round of reading. `front_bytes` is the size of the oldest record, if there is one.
  void BeginRound(uint64_t unread_bytes, uint64_t front_bytes) {
    unread_at_start_ = unread_bytes;
    largest_record_bytes_ = std::max(largest_record_bytes_, front_bytes);
    if (unread_bytes == 0) return;
    is_full_ = HasNoRoom(unread_bytes);
    unsettled_ |= is_full_;
  }
  // The ring may have filled up and been emptied again meanwhile, but only with this much in all.
  void EndRound(uint64_t unread_bytes) { ever_full_ |= HasNoRoom(unread_at_start_ + unread_bytes); }

  // The kernel writes a LOST record only before the next record that fits, which may never come.
  // So a loss may be untold if the ring was full when it last held anything...
  bool is_full() const { return is_full_; }
  // ...or has been since the kernel's own count was last taken.
  bool unsettled() const { return unsettled_; }

  // Each returns how many samples are lost beyond those that an earlier call returned.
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
