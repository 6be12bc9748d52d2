// Which processes a target has, as they fork and exit.
#pragma once

#include <functional>
#include <vector>

#include "daemon/policy/caller.h"
#include "daemon/source/target.h"

namespace tracerd::inline tasks {

// Checks that a thread, or every thread of its process, is the caller's to trace, and that one is
// alive. Returns the id to measure: for a process named by one of its threads, the process's own.
StatusOr<pid_t> CheckTask(const Caller& caller, pid_t id, bool whole_process);

// Adds the descendants of the target's processes to its ids.
Status AddDescendants(const Caller& caller, Target& target);

// The target's ids. With kAllChildren: the ids that still exist, and their current descendants. A
// process may fork before it is attached to, so list again after attaching.
std::vector<pid_t> ListTargetProcesses(const Caller& caller, const Target& target);

// For a target of any kind: ListTargetProcesses, or the processes of its cgroup or of the host.
std::vector<pid_t> ListTargetMembers(const Caller& caller, const Target& target);

// The current descendants of some of those processes, if the target has them.
std::vector<pid_t> ListTargetBelow(const Caller& caller, const Target& target,
                                   const std::vector<pid_t>& processes);

// Calls `follow` once for each process of the target, and lists again until no new process appears.
// `follow` must itself cover children that the process starts later.
Status ForEachTargetProcess(const Caller& caller, const Target& target,
                            const std::function<Status(pid_t)>& follow);

// Whether one of the descendants in the target's ids still runs, and is the caller's to trace.
bool HasLivingDescendant(const Caller& caller, const Target& target);

}  // namespace tracerd::inline tasks
