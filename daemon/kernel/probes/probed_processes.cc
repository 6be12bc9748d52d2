#include "daemon/kernel/probes/probed_processes.h"

#include <set>

#include "daemon/host/cgroups.h"
#include "daemon/host/proc.h"
#include "daemon/tasks/target_processes.h"

namespace tracerd::inline probes {

std::vector<pid_t> ListProbedProcesses(const Caller& caller, const Target& target) {
  if (target.kind == Target::kHost) return ListProcesses();
  std::vector<pid_t> processes;
  std::set<pid_t> known_threads;
  for (const pid_t tid : target.per_task() ? ListTargetProcesses(caller, target)
                                           : ListCgroupThreads(target.cgroup.get())) {
    if (known_threads.contains(tid)) continue;
    const StatusOr<TaskStatus> status = ReadTaskStatus(tid);
    if (!status.ok()) continue;
    processes.push_back(status->pid);
    for (const pid_t sibling : ListThreads(status->pid)) known_threads.insert(sibling);
  }
  return processes;
}

}  // namespace tracerd::inline probes
