// The processes that have lately started a program. The draining thread hears of them before the
// unwinding thread reaches their samples, and so can tell it two things: that a pid no longer means
// the program that was sampled, and that samples must not wait. Thread-safe.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/synchronization/mutex.h>

#include "daemon/kernel/perf/side_band.h"

namespace tracerd::inline stacks {

class YoungProcesses {
 public:
  // `tasks` has already applied the change.
  void OnChange(const TaskChange& change, TaskTable& tasks);
  // A process that was born at `born_ns` had frames that were not known yet.
  void OnQuestions(pid_t pid, uint64_t born_ns, uint64_t now_ns);

  // Whether there has been an exec, or a new process with this pid, since that time.
  bool StartedSince(pid_t pid, uint64_t time_ns) const;
  // How long a sample may wait to be unwound; kNever if there is no hurry. Managed frames can be
  // named only while their process lives, so the wait is a small part of the youngest one's age.
  uint64_t PatienceNs(uint64_t now_ns);

 private:
  struct Managed {
    uint64_t born_ns = 0;
    uint64_t asked_ns = 0;
  };

  void AddStart(pid_t pid, uint64_t time_ns) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  mutable absl::Mutex mutex_;
  // The time of each pid's last fork or exec. A full table takes the place of the older one.
  absl::flat_hash_map<pid_t, uint64_t> starts_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_map<pid_t, uint64_t> older_starts_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_map<pid_t, Managed> managed_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tracerd::inline stacks
