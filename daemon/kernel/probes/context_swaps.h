// Tells when a kernel before 6.12 may have removed breakpoints that were still wanted.
//
// A process has its breakpoints while some perf event on the uprobe names one of its threads. At a
// switch between two tasks whose events were inherited from the same task, the kernel saves time by
// swapping their events (perf_event_context_sched_out). When one of the two then exits, it closes
// the events that name the other, whose breakpoints go with no record of loss.
//
// The cure is an anchor: an event on the process that is not inherited. It keeps the breakpoints in
// place, and the children of an anchored thread never swap with it or with each other. The daemon
// can only anchor a process once it has heard of it, so what matters is an exit before then.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include "daemon/kernel/perf/side_band.h"

namespace tracerd::inline probes {

// Asked of the kernel once.
bool KernelSwapsContexts();

class ContextSwaps {
 public:
  // A thread whose events were opened on it, and not inherited.
  void AddRoot(pid_t pid, pid_t tid);
  void OnAnchored(pid_t pid, pid_t tid, uint64_t time_ns);
  // In time order. True if hits may have been lost because of it.
  bool OnChange(const TaskChange& change);

 private:
  // The tasks that can swap with each other.
  using Family = uint64_t;
  struct Process {
    absl::flat_hash_map<pid_t, Family> threads;
    pid_t anchor = 0;
    uint64_t anchored_ns = kNever;
  };

  void OnFork(const TaskChange& fork);
  bool OnExit(const TaskChange& exit);

  absl::flat_hash_map<pid_t, Process> processes_;
  // The processes that may have had no anchor as of the last change.
  absl::flat_hash_set<pid_t> exposed_;
  Family last_family_ = 0;
};

}  // namespace tracerd::inline probes
