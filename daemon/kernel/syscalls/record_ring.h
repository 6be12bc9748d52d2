// The BPF ring buffer of system calls. All CPUs write to it, nearly in time order. This reads it in
// place, unlike libbpf's reader, so that records can wait in it until they are in order.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <span>
#include <string>

#include "bpf/syscalls.h"
#include "lib/base/status.h"

namespace tracerd::inline kernel_syscalls {

class RecordRing {
 public:
  // The programs wake the reader when this fraction of the ring has filled.
  static constexpr uint64_t kWakeupShare = 8;

  static StatusOr<std::unique_ptr<RecordRing>> Map(int map_fd, uint64_t bytes);
  ~RecordRing();

  // Finds the records that are new, and sets aside those that hold only captures.
  void Refresh();
  // The oldest record that is no later than `time_ns`, with its items; empty if there is none.
  std::string_view Front(uint64_t time_ns) const;
  // Removes that record. Returns its managed frames, which last until Release.
  std::span<const uint64_t> Pop();
  // Lets the kernel overwrite what has been popped.
  void Release();
  bool is_crowded() const { return read_ - released_ >= bytes_ / kWakeupShare; }

  // The items that were sent apart for that entry; null if there are none.
  const std::string* FindCaptures(const syscall_entry& entry) const;
  void ForgetCaptures(const syscall_entry& entry);

 private:
  struct Waiting {
    uint64_t time_ns;
    uint64_t position;
    std::span<const uint64_t> frames;
  };
  // The entry's time, and its process: an exec can change the thread's id.
  using EntryKey = std::pair<uint64_t, uint32_t>;

  RecordRing(uint64_t bytes, void* consumer, void* producer)
      : bytes_(bytes), consumer_(consumer), producer_(producer) {}
  const char* At(uint64_t position) const;
  std::string_view RecordAt(uint64_t position) const;
  void AddFrames(std::string_view record);
  void SetAside(std::string_view record);

  const uint64_t bytes_;
  void* const consumer_;
  void* const producer_;
  uint64_t read_ = 0;
  uint64_t released_ = 0;
  // In time order.
  std::deque<Waiting> waiting_;
  std::map<EntryKey, std::string> captures_;
  size_t capture_bytes_ = 0;
};

}  // namespace tracerd::inline kernel_syscalls
