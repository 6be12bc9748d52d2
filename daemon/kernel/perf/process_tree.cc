#include "daemon/kernel/perf/process_tree.h"

#include "daemon/host/proc.h"

namespace tracerd::inline perf {

void ProcessTree::OnChange(const TaskChange& change) {
  if (change.kind == TaskChange::kFork) {
    const bool is_thread = change.pid == change.parent_pid;
    if (Has(change.parent_pid) && (is_thread || follows_children_)) Add(change.pid, change.tid);
    return;
  }
  if (change.kind == TaskChange::kLost) {
    absl::erase_if(threads_, [](const auto& process) { return !TaskExists(process.first); });
    return;
  }
  const auto process = threads_.find(change.pid);
  if (process == threads_.end()) return;
  // An exec ends the other threads, and gives the one that made it the process's id.
  if (change.kind == TaskChange::kExec) process->second = {change.pid};
  if (change.kind == TaskChange::kExit) process->second.erase(change.tid);
  if (process->second.empty()) threads_.erase(process);
}

std::vector<pid_t> ProcessTree::List() const {
  std::vector<pid_t> processes;
  processes.reserve(threads_.size());
  for (const auto& [pid, threads] : threads_) processes.push_back(pid);
  return processes;
}

ProcessTree::Difference ProcessTree::CompareWith(const std::vector<pid_t>& tids) const {
  absl::flat_hash_set<pid_t> unknown(tids.begin(), tids.end());
  Difference difference;
  for (const auto& [pid, threads] : threads_) {
    size_t listed = 0;
    for (const pid_t tid : threads) listed += unknown.erase(tid);
    if (listed == 0) difference.unlisted_processes.push_back(pid);
  }
  difference.unknown_threads.assign(unknown.begin(), unknown.end());
  return difference;
}

}  // namespace tracerd::inline perf
