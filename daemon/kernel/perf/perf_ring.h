// One CPU's ring buffer, which any number of events on that CPU write to.
#pragma once

#include <bit>
#include <memory>
#include <span>
#include <vector>

#include "daemon/kernel/perf/perf_open.h"

namespace tracerd::inline perf {

// A record, from its header on.
using PerfRecord = std::span<const uint64_t>;

inline perf_event_header HeaderOf(PerfRecord record) {
  return std::bit_cast<perf_event_header>(record[0]);
}

// A disabled dummy event on the clock that every event of a ring must share.
perf_event_attr MakeDummyAttr();

class PerfRing {
 public:
  // `bytes` is a power of two, a page or more. The fd polls readable each time `wakeup_bytes` more
  // have been written. The ring belongs to a dummy event on the calling thread, so unlike a traced
  // task's event it never polls POLLHUP. EPERM means that the limit on locked memory is reached.
  static StatusOr<std::unique_ptr<PerfRing>> Create(uint32_t cpu, uint64_t bytes,
                                                    uint32_t wakeup_bytes);
  PerfRing(const PerfRing&) = delete;
  PerfRing& operator=(const PerfRing&) = delete;
  ~PerfRing();

  int fd() const { return owner_.get(); }
  uint64_t bytes() const { return bytes_; }
  Status Receive(int event_fd) const;

  // Reads the kernel's write position. Front returns no newer record until the next Refresh.
  void Refresh() { head_ = __atomic_load_n(&control_->data_head, __ATOMIC_ACQUIRE); }
  uint64_t unread_bytes() const { return head_ - tail_; }

  // The oldest record, valid until the next call of a method; empty if there is none.
  PerfRecord Front() {
    if (tail_ == head_) return {};
    const uint64_t offset = tail_ & (bytes_ - 1);
    const uint64_t* first = data_ + offset / 8;
    const uint64_t size = std::bit_cast<perf_event_header>(*first).size;
    if (offset + size > bytes_ || size == 0) [[unlikely]] {
      return Unwrap(offset, size);
    }
    // Another CPU wrote the records ahead, so they are not in this CPU's cache.
    __builtin_prefetch(reinterpret_cast<const char*>(first) + size + kPrefetchBytes);
    return {first, size / 8};
  }
  void Pop(PerfRecord front) {
    tail_ += front.size_bytes();
    // The tail shares a cache line with the head, which the kernel writes for every record.
    if (tail_ - released_ >= bytes_ / 16) Release();
  }
  // Lets the kernel overwrite what has been popped.
  void Release() {
    if (released_ != tail_) __atomic_store_n(&control_->data_tail, tail_, __ATOMIC_RELEASE);
    released_ = tail_;
  }

 private:
  static constexpr size_t kPrefetchBytes = 512;

  PerfRing(Fd owner, void* memory, uint64_t bytes);
  PerfRecord Unwrap(uint64_t offset, uint64_t size);

  Fd owner_;
  perf_event_mmap_page* control_;
  const uint64_t* data_;
  uint64_t bytes_;
  uint64_t head_ = 0;
  uint64_t tail_ = 0;
  uint64_t released_ = 0;
  std::vector<uint64_t> unwrapped_;
};

}  // namespace tracerd::inline perf
