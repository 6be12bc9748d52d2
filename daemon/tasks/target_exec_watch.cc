#include "daemon/tasks/target_exec_watch.h"

#include <linux/perf_event.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>

namespace tracerd::inline tasks {
namespace {

constexpr size_t kDataPages = 4;
constexpr size_t kMaxRecordBytes = PATH_MAX + 64;

size_t RingBytes() { return (1 + kDataPages) * getpagesize(); }

}  // namespace

std::unique_ptr<ExecWatch> ExecWatch::Create(pid_t tid) {
  perf_event_attr attr{};
  attr.size = sizeof(attr);
  attr.type = PERF_TYPE_SOFTWARE;
  attr.config = PERF_COUNT_SW_DUMMY;
  attr.comm = 1;
  attr.comm_exec = 1;
  attr.mmap = 1;
  Fd event(
      static_cast<int>(syscall(SYS_perf_event_open, &attr, tid, -1, -1, PERF_FLAG_FD_CLOEXEC)));
  if (!event.valid()) return nullptr;
  void* ring = mmap(nullptr, RingBytes(), PROT_READ | PROT_WRITE, MAP_SHARED, event.get(), 0);
  if (ring == MAP_FAILED) return nullptr;
  return std::make_unique<ExecWatch>(std::move(event), ring);
}

ExecWatch::~ExecWatch() { munmap(ring_, RingBytes()); }

bool ExecWatch::Detached() {
  pollfd state{.fd = event_.get(), .events = POLLIN};
  poll(&state, 1, 0);

  auto* page = static_cast<perf_event_mmap_page*>(ring_);
  const char* data = static_cast<const char*>(ring_) + page->data_offset;
  const uint64_t head = __atomic_load_n(&page->data_head, __ATOMIC_ACQUIRE);
  for (uint64_t tail = page->data_tail; tail < head;) {
    // Records are 8-byte aligned, so a header never wraps.
    const auto& record = *reinterpret_cast<const perf_event_header*>(data + tail % page->data_size);
    if (record.type != PERF_RECORD_EXIT) {
      inside_exec_ = record.type == PERF_RECORD_COMM && (record.misc & PERF_RECORD_MISC_COMM_EXEC);
    }
    tail += std::max<size_t>(record.size, sizeof(record));
  }
  // In a full ring, the mapping that followed the exec may simply have found no room.
  if (head - page->data_tail + kMaxRecordBytes > page->data_size) inside_exec_ = false;
  __atomic_store_n(&page->data_tail, head, __ATOMIC_RELEASE);
  return (state.revents & POLLHUP) != 0;
}

}  // namespace tracerd::inline tasks
