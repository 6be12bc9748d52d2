#include "daemon/kernel/probes/context_swaps.h"

#include "daemon/kernel/perf/perf_open.h"
#include "lib/perf/perf_attr.h"

namespace tracerd::inline probes {

bool KernelSwapsContexts() {
  static const bool swaps = [] {
    perf_event_attr attr = MakePerfAttr(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY);
    attr.disabled = attr.inherit = true;
    attr.sample_type = kForbidsContextSwaps;
    return ErrnoOf(OpenPerfEvent(attr, {.tid = 0}, "dummy").status()) == EINVAL;
  }();
  return swaps;
}

void ContextSwaps::AddRoot(pid_t pid, pid_t tid) { processes_[pid].threads[tid] = ++last_family_; }

void ContextSwaps::OnAnchored(pid_t pid, pid_t tid, uint64_t time_ns) {
  Process& process = processes_[pid];
  process.anchor = tid;
  process.anchored_ns = time_ns;
}

bool ContextSwaps::OnChange(const TaskChange& change) {
  if (change.kind == TaskChange::kFork) OnFork(change);
  if (change.kind == TaskChange::kExec && processes_.contains(change.pid)) {
    // The thread that made the exec is the only one left, and has taken the process's id.
    auto& threads = processes_[change.pid].threads;
    if (!threads.empty()) threads = {{change.pid, threads.begin()->second}};
  }
  return change.kind == TaskChange::kExit && OnExit(change);
}

void ContextSwaps::OnFork(const TaskChange& fork) {
  const auto parent = processes_.find(fork.parent_pid);
  if (parent == processes_.end() || !parent->second.threads.contains(fork.parent_tid)) return;
  const bool parent_is_anchor =
      parent->second.anchor == fork.parent_tid && parent->second.anchored_ns < fork.time_ns;
  const Family family = parent_is_anchor ? ++last_family_ : parent->second.threads[fork.parent_tid];
  processes_[fork.pid].threads.try_emplace(fork.tid, family);
  if (fork.pid != fork.parent_pid) exposed_.insert(fork.pid);
}

bool ContextSwaps::OnExit(const TaskChange& exit) {
  const auto process = processes_.find(exit.pid);
  if (process == processes_.end()) return false;
  const auto thread = process->second.threads.extract(exit.tid);
  if (process->second.threads.empty()) {
    processes_.erase(process);
    exposed_.erase(exit.pid);
  }
  absl::erase_if(exposed_, [&](pid_t pid) { return processes_[pid].anchored_ns < exit.time_ns; });
  const auto is_relative = [&](const auto& other) { return other.second == thread.mapped(); };
  return !thread.empty() && std::ranges::any_of(exposed_, [&](pid_t pid) {
    return std::ranges::any_of(processes_[pid].threads, is_relative);
  });
}

}  // namespace tracerd::inline probes
