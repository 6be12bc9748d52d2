// Thread changes from the programs of bpf/thread_changes.bpf.c. They load in a few milliseconds,
// while an instance waits for grace periods, under a lock that every other trace needs to start.
#pragma once

#include <memory>

#include "daemon/kernel/tracefs/thread_changes.h"
#include "daemon/source/source.h"

namespace tracerd::inline tracefs {

// For a target of processes, threads or the host. It takes its own quota, and needs BTF.
StatusOr<std::unique_ptr<ThreadChanges>> FollowThreadsByBpf(const SourceContext& context,
                                                            bool follow_forks);

}  // namespace tracerd::inline tracefs
