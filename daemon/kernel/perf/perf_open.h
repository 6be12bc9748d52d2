// perf_event_open, and what its errors mean.
#pragma once

#include <linux/perf_event.h>
#include <sys/types.h>

#include <string_view>

#include "lib/base/fd.h"

namespace tracerd::inline perf {

// Where an event counts: a thread, or with tid -1 a whole CPU or a cgroup's share of it.
struct PerfPlace {
  pid_t tid = -1;
  // -1: wherever the thread runs.
  int cpu = -1;
  // An open cgroup directory.
  int cgroup = -1;
};

// All zero but for its size, type and config.
perf_event_attr MakePerfAttr(uint32_t type, uint64_t config);

// An error gives the cause and the cure, calling the event `name`, and ErrnoOf gives its errno:
// ESRCH means that the thread has gone.
StatusOr<Fd> OpenPerfEvent(const perf_event_attr& attr, PerfPlace place, std::string_view name,
                           int group_leader = -1);

// Whether opening a group member may have failed only because the leader's thread has just exited,
// or swapped its perf context with a new child's (perf_event_context_sched_out). The errno is the
// same as for an unsupported event, so only reopening the whole group tells them apart.
bool LeaderMayHaveMoved(int error, PerfPlace place, int group_leader);

// Calls `open(may_retry)`, which fills `group`, anew for as long as it returns Aborted.
template <typename Group, typename Open>
Status OpenGroupRetrying(Group& group, const Open& open) {
  constexpr int kMaxAttempts = 16;
  // Closing a tracepoint's last event is slow, so an attempt stays open during the next.
  Group failed;
  for (int attempt = 1;; ++attempt) {
    Status status = open(attempt < kMaxAttempts);
    if (!absl::IsAborted(status)) return status;
    failed = std::exchange(group, Group());
  }
}

// Whether this kernel has PERF_FORMAT_LOST.
bool KernelCountsLostSamples();
// kernel.perf_event_max_sample_rate, read now: the kernel lowers it by itself.
uint64_t MaxSampleRate();
// kernel.perf_event_max_stack: a callchain of this length may have been cut.
size_t MaxCallchainFrames();

}  // namespace tracerd::inline perf
