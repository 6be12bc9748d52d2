// The processes that a target consists of, since a breakpoint belongs to a whole process.
#pragma once

#include "daemon/policy/caller.h"
#include "daemon/source/target.h"

namespace tracerd::inline probes {

// As /proc and the cgroup show them now. A child that a process has started during the session may
// be missing: only a reader's side-band records tell of those.
std::vector<pid_t> ListProbedProcesses(const Caller& caller, const Target& target);

}  // namespace tracerd::inline probes
