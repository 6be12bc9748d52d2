#include "daemon/kernel/perf/attach.h"

#include "daemon/host/proc.h"
#include "daemon/kernel/perf/perf_open.h"
#include "daemon/policy/access.h"
#include "daemon/tasks/target_processes.h"
#include "lib/base/clock.h"

namespace tracerd::inline perf {
namespace {

constexpr int kMaxAttempts = 16;
constexpr uint64_t kRetryForNs = 500 * kMillisecond;

// Sorted.
std::vector<ThreadId> Scan(const ProcessLister& list, bool whole_processes) {
  std::vector<ThreadId> threads;
  for (const pid_t id : list()) {
    const auto status = ReadTaskStatus(id);
    if (!status.ok()) continue;
    const std::vector<pid_t> tids = whole_processes ? ListThreads(status->pid) : std::vector{id};
    for (const pid_t tid : tids) threads.push_back({status->pid, tid});
  }
  std::sort(threads.begin(), threads.end());
  threads.erase(std::unique(threads.begin(), threads.end()), threads.end());
  return threads;
}

// False if the thread has gone.
StatusOr<bool> CheckThread(const Caller& caller, pid_t tid) {
  const Status verdict = MayTrace(caller, tid);
  if (verdict.ok()) return true;
  if (absl::IsNotFound(verdict) || IsExiting(tid)) return false;
  return verdict;
}

StatusOr<std::vector<ThreadId>> OpenEach(const Caller& caller, std::span<const ThreadId> threads,
                                         const AttachSteps& steps) {
  std::vector<ThreadId> opened;
  for (const ThreadId thread : threads) {
    ASSIGN_OR_RETURN(const bool alive, CheckThread(caller, thread.tid));
    if (!alive) continue;
    const Status status = steps.open(thread);
    if (!status.ok() && ErrnoOf(status) != ESRCH) return status;
    // Check again: just before the open, the thread may have run a set-uid program, or its id may
    // have been reused.
    RETURN_IF_ERROR(CheckThread(caller, thread.tid).status());
    if (status.ok()) opened.push_back(thread);
  }
  return opened;
}

std::vector<ThreadId> NewIn(const std::vector<ThreadId>& now, const std::vector<ThreadId>& before) {
  std::vector<ThreadId> added;
  std::ranges::set_difference(now, before, std::back_inserter(added));
  return added;
}

bool KernelHasInheritThread() {
  perf_event_attr attr = MakePerfAttr(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY);
  attr.disabled = attr.inherit = attr.inherit_thread = true;
  return ErrnoOf(OpenPerfEvent(attr, {.tid = 0}, "dummy").status()) != EINVAL;
}

StatusOr<Attached> Attach(const Caller& caller, const ProcessLister& list, bool whole_processes,
                          const AttachSteps& steps) {
  const uint64_t give_up_ns = NowNs() + kRetryForNs;
  std::vector<ThreadId> threads = Scan(list, whole_processes);
  Attached attached;
  // The threads that an attempt adds to the last one's; empty if it starts afresh.
  std::vector<ThreadId> late;
  for (int attempt = 1;; ++attempt) {
    if (late.empty()) attached.threads.clear();
    RETURN_IF_ERROR(late.empty() ? steps.begin(threads.size()) : steps.extend(late.size()));
    const auto opened = OpenEach(caller, late.empty() ? threads : late, steps);
    std::vector<ThreadId> now = Scan(list, whole_processes);
    late.clear();
    // The caller may have lost access to a descendant since the last scan. The new scan leaves it
    // out.
    if (absl::IsPermissionDenied(opened.status()) && now != threads && attempt < kMaxAttempts) {
      threads = std::move(now);
      continue;
    }
    RETURN_IF_ERROR(opened.status());
    attached.threads.insert(attached.threads.end(), opened->begin(), opened->end());
    std::vector<ThreadId> added = NewIn(now, threads);
    attached.uncertain = added.size();
    if (attached.uncertain == 0 || attempt == kMaxAttempts) break;
    if (steps.extend) {
      late = std::move(added);
    } else if (attempt > 1 && NowNs() > give_up_ns) {
      break;
    }
    threads = std::move(now);
  }
  return attached;
}

StatusOr<Attached> Attach(const Caller& caller, const Target& target, bool whole_processes,
                          const AttachSteps& steps) {
  if (target.children == Target::kNoChildren && !KernelHasInheritThread()) {
    return Unsupported("--no-children needs Linux 5.13 or later here; name the threads with -t");
  }
  const ProcessLister list = [&] { return ListTargetProcesses(caller, target); };
  ASSIGN_OR_RETURN(Attached attached, Attach(caller, list, whole_processes, steps));
  if (attached.threads.empty()) {
    return NotFound("there is no {} {}", whole_processes ? "process" : "thread",
                    fmt::join(target.named(), ", "));
  }
  return attached;
}

}  // namespace

StatusOr<Attached> AttachToThreads(const Caller& caller, const Target& target,
                                   const AttachSteps& steps) {
  return Attach(caller, target, target.kind == Target::kProcesses, steps);
}

StatusOr<Attached> AttachToWholeProcesses(const Caller& caller, const Target& target,
                                          const AttachSteps& steps) {
  return Attach(caller, target, /*whole_processes=*/true, steps);
}

StatusOr<Attached> AttachToListed(const Caller& caller, const ProcessLister& list,
                                  const AttachSteps& steps) {
  return Attach(caller, list, /*whole_processes=*/true, steps);
}

bool IsExiting(pid_t tid) {
  // Without an address space, every size is 0.
  return ReadFile(fmt::format("/proc/{}/statm", tid)).value_or("0 ").starts_with("0 ");
}

}  // namespace tracerd::inline perf
