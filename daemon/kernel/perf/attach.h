// Opens events on each thread of a target exactly once, while it may be starting more.
#pragma once

#include <functional>
#include <vector>

#include "daemon/policy/caller.h"
#include "daemon/source/target.h"

namespace tracerd::inline perf {

struct ThreadId {
  pid_t pid = 0;
  pid_t tid = 0;
  auto operator<=>(const ThreadId&) const = default;
};

struct AttachSteps {
  // Starts an attempt: close all that was opened so far, and take the quota for this many threads.
  std::function<Status(size_t threads)> begin;
  // Opens one thread's events, with `inherit` for a target of processes, and `inherit_thread` too
  // for kNoChildren. An error whose errno is ESRCH skips the thread.
  std::function<Status(ThreadId)> open;
  // Set it if a thread may have its events twice. A later attempt then closes nothing, takes the
  // quota for this many more threads, and opens only those.
  std::function<Status(size_t threads)> extend;
};

struct Attached {
  std::vector<ThreadId> threads;
  // The number of threads that started during the last attempt. Each is covered only if its
  // creator's events were open by then, so add a note if this is not 0.
  size_t uncertain = 0;
};

// Opens events on every thread of the target. A thread that starts meanwhile may or may not have
// inherited events, and opening more could count it twice. So if a rescan finds a new thread, all
// events are closed, which ends the inherited copies too, and the attempt is repeated. Each thread
// is checked with MayTrace before and after its events are opened. With kAllChildren this includes
// the threads of descendants. Fails if no thread is left.
StatusOr<Attached> AttachToThreads(const Caller& caller, const Target& target,
                                   const AttachSteps& steps);
// Like AttachToThreads, but for a target of threads it covers every thread of their processes.
StatusOr<Attached> AttachToWholeProcesses(const Caller& caller, const Target& target,
                                          const AttachSteps& steps);

using ProcessLister = std::function<std::vector<pid_t>()>;
// Like AttachToThreads, for the processes that `list` returns at each scan. The list may be empty.
StatusOr<Attached> AttachToListed(const Caller& caller, const ProcessLister& list,
                                  const AttachSteps& steps);

// Whether the thread has gone, or is so far into its exit that /proc shows root as its owner.
bool IsExiting(pid_t tid);

}  // namespace tracerd::inline perf
