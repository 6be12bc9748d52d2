// Off-CPU time without BPF. The stack is taken as a thread leaves its CPU, and held until the
// thread is back, when the time in between becomes the sample's period. A thread that was preempted
// is left out. The mappings are those at the end of the wait, so that a long one pins no outdated
// snapshot.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <functional>
#include <vector>

#include "daemon/kernel/perf/perf_reader.h"
#include "daemon/stacks/sample_queue.h"

namespace tracerd::sources::samples {

class BlockedThreads {
 public:
  // Beyond `capacity_bytes` of held stacks, new ones are cut.
  BlockedThreads(SampleQueue& queue, TaskTable& tasks, size_t capacity_bytes)
      : queue_(queue), tasks_(tasks), capacity_bytes_(capacity_bytes) {}

  void OnSwitchOutSample(SampleRow row) { Hold(std::move(row), false); }
  void OnSwitch(const PerfSwitch& change);
  void OnExec(pid_t pid, uint64_t time_ns) { Abandon(pid, time_ns); }
  void OnExit(pid_t tid) { Release(tid); }

  // For a thread that blocked before recording began, which no record will tell of. Its stack comes
  // from /proc, which gives only two registers. Does nothing if it is running.
  void AddIfBlocked(const Caller& caller, pid_t tid, uint32_t stack_bytes);
  // Ends every wait at `time_ns`, as when recording stops.
  void EndAll(uint64_t time_ns);

 private:
  // A managed runtime's frames, which the unwinding thread reads from a thread that is blocked.
  struct LateCapture {
    std::vector<uint64_t> words;
    // Set last. The words are the wait's only if it ends after this.
    std::atomic<uint64_t> read_ns = kNever;
  };
  struct Wait {
    SampleRow row;
    std::vector<uint64_t> storage;
    bool from_proc = false;
    std::shared_ptr<LateCapture> late;
  };

  void Hold(SampleRow row, bool from_proc);
  void CaptureLate(Wait& wait, uint64_t stack_pointer);
  void End(pid_t tid, uint64_t time_ns);
  // Drops the wait of a thread that is found running: its switch-in record was lost, so the wait's
  // length is unknown.
  void Abandon(pid_t tid, uint64_t time_ns);
  void Release(pid_t tid);

  SampleQueue& queue_;
  TaskTable& tasks_;
  const size_t capacity_bytes_;
  size_t held_bytes_ = 0;
  absl::flat_hash_map<pid_t, Wait> waits_;
};

}  // namespace tracerd::sources::samples
