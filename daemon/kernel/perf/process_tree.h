// Some processes, and the descendants that they start, followed through side-band records. Unlike a
// walk of /proc, it keeps a child whose parent has exited.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <vector>

#include "daemon/kernel/perf/side_band.h"

namespace tracerd::inline perf {

class ProcessTree {
 public:
  explicit ProcessTree(bool follows_children) : follows_children_(follows_children) {}

  void Add(pid_t pid, pid_t tid) { threads_[pid].insert(tid); }
  // Call with changes in time order.
  void OnChange(const TaskChange& change);

  bool Has(pid_t pid) const { return threads_.contains(pid); }
  std::vector<pid_t> List() const;

  struct Difference {
    std::vector<pid_t> unknown_threads;
    // Processes in the tree that have no thread in the given list.
    std::vector<pid_t> unlisted_processes;
  };
  Difference CompareWith(const std::vector<pid_t>& tids) const;

 private:
  const bool follows_children_;
  absl::flat_hash_map<pid_t, absl::flat_hash_set<pid_t>> threads_;
};

}  // namespace tracerd::inline perf
