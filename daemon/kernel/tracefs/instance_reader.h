// Reads the raw pages of an instance's CPUs, and merges their records by time.
#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "daemon/kernel/tracefs/instance.h"
#include "daemon/source/cpu_merge.h"
#include "lib/tracefmt/cpu_stream.h"

namespace tracerd::inline tracefs {

// Whether an error from opening or reading a CPU's buffer is temporary. The kernel gives ENOMEM if
// it finds no spare page without waiting, ENODEV until it has made the buffer of a CPU that comes
// online, and EBUSY while the buffer is in other use. The records stay, and any that are
// overwritten are counted.
bool IsPassingBufferError(int error);

class InstanceReader {
 public:
  // `instance` must outlive it, and must record kernel stacks if and only if `with_stacks`.
  static StatusOr<std::unique_ptr<InstanceReader>> Create(const Instance& instance,
                                                          bool with_stacks);

  // The CPU must have been online, or it has no buffer. The tracer cannot change afterwards.
  Status AddCpu(uint32_t cpu);
  void AddWakeups(std::vector<int>& fds) const;
  // Whether the CPU has a buffer with unread records. It need not have been added.
  bool HasEntries(uint32_t cpu) const { return ReadStatistic(cpu, {"entries"}) != 0; }

  // Reads all that was written up to `now_ns`. Records newer than `now_ns - slack_ns` wait, in case
  // another CPU is still writing an older one, unless there are too many of them to hold.
  Status Drain(uint64_t now_ns, uint64_t slack_ns, RecordSink& sink);
  // Once recording is off: passes on the rest, and any loss that is not yet reported.
  Status Finish(RecordSink& sink);

  uint64_t watermark_ns() const { return merge_.watermark_ns(); }

 private:
  // The pages of one read.
  struct Chunk {
    std::unique_ptr<char[]> bytes;
    // The chunk can be reused once this many of its CPU's events have been passed on.
    uint64_t end_event = 0;
  };
  struct Cpu {
    uint32_t id;
    Fd pipe;
    CpuStream stream;
    std::deque<Chunk> chunks;
    // The current drain has read this CPU up to the present.
    bool caught_up = false;
    // The last read failed with a temporary error, and is retried at the next drain.
    bool unreadable = false;
  };

  explicit InstanceReader(const Instance& instance) : instance_(instance) {}

  uint64_t SettledTime(uint64_t now_ns, uint64_t slack_ns) const;
  Cpu* FurthestBehind();
  Status ReadChunk(Cpu& cpu, uint64_t now_ns);
  void PassOn(uint64_t watermark_ns, RecordSink& sink);
  uint64_t ReadStatistic(uint32_t cpu, std::initializer_list<std::string_view> names) const;

  const Instance& instance_;
  size_t page_size_ = 0;
  size_t chunk_pages_ = 0;
  std::optional<StackLayout> stacks_;
  std::vector<std::unique_ptr<Cpu>> cpus_;
  CpuMerge merge_;
  size_t held_chunks_ = 0;
  std::vector<std::unique_ptr<char[]>> spare_chunks_;
};

}  // namespace tracerd::inline tracefs
