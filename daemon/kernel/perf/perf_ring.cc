#include "daemon/kernel/perf/perf_ring.h"

#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "lib/base/units.h"

namespace tracerd::inline perf {

perf_event_attr MakeDummyAttr() {
  perf_event_attr attr = MakePerfAttr(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY);
  attr.disabled = attr.exclude_kernel = attr.exclude_hv = attr.use_clockid = true;
  attr.clockid = CLOCK_MONOTONIC;
  return attr;
}

StatusOr<std::unique_ptr<PerfRing>> PerfRing::Create(uint32_t cpu, uint64_t bytes,
                                                     uint32_t wakeup_bytes) {
  perf_event_attr attr = MakeDummyAttr();
  attr.watermark = true;
  attr.wakeup_watermark = wakeup_bytes;
  ASSIGN_OR_RETURN(Fd owner,
                   OpenPerfEvent(attr, {.tid = 0, .cpu = static_cast<int>(cpu)}, "a perf buffer"));
  void* memory =
      mmap(nullptr, getpagesize() + bytes, PROT_READ | PROT_WRITE, MAP_SHARED, owner.get(), 0);
  if (memory == MAP_FAILED) {
    const int error = errno;
    return ErrnoError(error, "cannot map a perf buffer of {} for CPU {}", FormatSize(bytes), cpu);
  }
  return std::unique_ptr<PerfRing>(new PerfRing(std::move(owner), memory, bytes));
}

PerfRing::PerfRing(Fd owner, void* memory, uint64_t bytes)
    : owner_(std::move(owner)),
      control_(static_cast<perf_event_mmap_page*>(memory)),
      data_(static_cast<const uint64_t*>(memory) + getpagesize() / 8),
      bytes_(bytes) {}

PerfRing::~PerfRing() { munmap(control_, getpagesize() + bytes_); }

Status PerfRing::Receive(int event_fd) const {
  if (ioctl(event_fd, PERF_EVENT_IOC_SET_OUTPUT, owner_.get()) == 0) return OkStatus();
  return ErrnoError(errno, "cannot direct an event to its perf buffer");
}

PerfRecord PerfRing::Unwrap(uint64_t offset, uint64_t size) {
  if (size == 0) {
    // A record of size 0 cannot be skipped, so discard the rest of the ring.
    tail_ = head_;
    return {};
  }
  unwrapped_.assign(data_ + offset / 8, data_ + bytes_ / 8);
  unwrapped_.insert(unwrapped_.end(), data_, data_ + (offset + size - bytes_) / 8);
  return unwrapped_;
}

}  // namespace tracerd::inline perf
