#include "daemon/kernel/syscalls/record_ring.h"

#include <linux/bpf.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

namespace tracerd::inline kernel_syscalls {
namespace {

const syscall_record& HeaderOf(std::string_view record) {
  return *reinterpret_cast<const syscall_record*>(record.data());
}

size_t PageBytes() {
  static const size_t bytes = getpagesize();
  return bytes;
}

// The kernel maps the data twice in a row, so that no record wraps.
size_t ProducerBytes(uint64_t bytes) { return PageBytes() + 2 * bytes; }

}  // namespace

StatusOr<std::unique_ptr<RecordRing>> RecordRing::Map(int map_fd, uint64_t bytes) {
  void* const consumer = mmap(nullptr, PageBytes(), PROT_READ | PROT_WRITE, MAP_SHARED, map_fd, 0);
  if (consumer == MAP_FAILED) return ErrnoError(errno, "cannot map a BPF ring buffer");
  void* const producer = mmap(nullptr, ProducerBytes(bytes), PROT_READ, MAP_SHARED, map_fd,
                              static_cast<off_t>(PageBytes()));
  if (producer != MAP_FAILED) {
    return std::unique_ptr<RecordRing>(new RecordRing(bytes, consumer, producer));
  }
  const int error = errno;
  munmap(consumer, PageBytes());
  return ErrnoError(error, "cannot map a BPF ring buffer");
}

RecordRing::~RecordRing() {
  munmap(consumer_, PageBytes());
  munmap(producer_, ProducerBytes(bytes_));
}

const char* RecordRing::At(uint64_t position) const {
  return static_cast<const char*>(producer_) + PageBytes() + (position & (bytes_ - 1));
}

void RecordRing::Refresh() {
  const uint64_t written = __atomic_load_n(static_cast<uint64_t*>(producer_), __ATOMIC_ACQUIRE);
  while (read_ < written) {
    const uint32_t size =
        __atomic_load_n(reinterpret_cast<const uint32_t*>(At(read_)), __ATOMIC_ACQUIRE);
    if (size & BPF_RINGBUF_BUSY_BIT) return;
    const std::string_view record = RecordAt(read_);
    const uint32_t kind = reinterpret_cast<const syscall_tag*>(record.data())->kind;
    if (kind == RECORD_FRAMES) {
      AddFrames(record);
    } else if (kind == RECORD_CAPTURES) {
      SetAside(record);
    } else if (const uint64_t time_ns = HeaderOf(record).time_ns;
               waiting_.empty() || waiting_.back().time_ns <= time_ns) {
      waiting_.push_back({time_ns, read_});
    } else {
      waiting_.insert(std::ranges::upper_bound(waiting_, time_ns, {}, &Waiting::time_ns),
                      {time_ns, read_});
    }
    read_ += BPF_RINGBUF_HDR_SZ + (size + 7) / 8 * 8;
  }
}

std::string_view RecordRing::RecordAt(uint64_t position) const {
  return {At(position) + BPF_RINGBUF_HDR_SZ, *reinterpret_cast<const uint32_t*>(At(position))};
}

void RecordRing::AddFrames(std::string_view record) {
  const std::span words(reinterpret_cast<const uint64_t*>(record.data()), record.size() / 8);
  const uint32_t thread = reinterpret_cast<const syscall_tag*>(record.data())->thread;
  const auto owner = std::find_if(waiting_.rbegin(), waiting_.rend(), [&](const Waiting& other) {
    return HeaderOf(RecordAt(other.position)).tag.thread == thread;
  });
  if (owner != waiting_.rend()) owner->frames = words.subspan(1);
}

// Captures whose call a filter leaves out are never asked for, so the oldest make way.
void RecordRing::SetAside(std::string_view record) {
  const syscall_entry& entry = HeaderOf(record).entry;
  const auto [kept, is_new] =
      captures_.try_emplace({entry.time_ns, entry.pid}, record.substr(sizeof(syscall_record)));
  if (is_new) capture_bytes_ += sizeof(syscall_record) + kept->second.size();
  while (capture_bytes_ > bytes_) {
    capture_bytes_ -= sizeof(syscall_record) + captures_.begin()->second.size();
    captures_.erase(captures_.begin());
  }
}

const std::string* RecordRing::FindCaptures(const syscall_entry& entry) const {
  const auto found = captures_.find({entry.time_ns, entry.pid});
  return found == captures_.end() ? nullptr : &found->second;
}

void RecordRing::ForgetCaptures(const syscall_entry& entry) {
  if (const auto node = captures_.extract({entry.time_ns, entry.pid})) {
    capture_bytes_ -= sizeof(syscall_record) + node.mapped().size();
  }
}

std::string_view RecordRing::Front(uint64_t time_ns) const {
  if (waiting_.empty() || waiting_.front().time_ns > time_ns) return {};
  return RecordAt(waiting_.front().position);
}

std::span<const uint64_t> RecordRing::Pop() {
  const std::span<const uint64_t> frames = waiting_.front().frames;
  waiting_.pop_front();
  return frames;
}

void RecordRing::Release() {
  released_ = read_;
  for (const Waiting& record : waiting_) released_ = std::min(released_, record.position);
  __atomic_store_n(static_cast<uint64_t*>(consumer_), released_, __ATOMIC_RELEASE);
}

}  // namespace tracerd::inline kernel_syscalls
