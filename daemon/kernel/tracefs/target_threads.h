// Scopes an instance to the threads of a target.
#pragma once

#include <string>
#include <vector>

#include "daemon/kernel/tracefs/instance.h"
#include "daemon/source/source.h"

namespace tracerd::inline tracefs {

// The threads that a target of processes, threads or a cgroup has now.
std::vector<pid_t> ListTargetThreads(const SourceContext& context);

// Adds the target's threads to `file`, which is set_event_pid or set_ftrace_pid. Turn on the option
// that follows forks first. Fails if there are no threads, since an empty list means every task.
Status ListThreadsIn(const Instance& instance, const std::string& file,
                     const SourceContext& context);

}  // namespace tracerd::inline tracefs
