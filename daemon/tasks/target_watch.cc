#include "daemon/tasks/target_watch.h"

#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "daemon/host/cgroups.h"
#include "daemon/host/proc.h"
#include "daemon/policy/access.h"
#include "daemon/policy/permissions.h"
#include "daemon/tasks/target_exec_watch.h"
#include "daemon/tasks/target_processes.h"
#include "lib/base/clock.h"
#include "lib/base/text.h"

namespace tracerd::inline tasks {
namespace {

// Nothing announces PR_SET_DUMPABLE, a thread's exit or a cgroup's removal, so those are polled.
constexpr uint64_t kRecheckPeriodNs = 200 * kMillisecond;

constexpr char kMayCutOffAChild[] =
    "the target has exited; not all of its threads could be watched for children, so one that "
    "lives on may be measured only this far";

}  // namespace

class TargetWatch::Task {
 public:
  Task(pid_t id, bool whole_process, bool own_scope)
      : id_(id),
        whole_process_(whole_process),
        start_ticks_(ReadStartTicks(id).value_or(0)),
        pidfd_(whole_process ? static_cast<int>(syscall(SYS_pidfd_open, id, 0)) : -1),
        exec_(own_scope ? ExecWatch::Create(id) : nullptr) {}

  void AddWakeups(std::vector<int>& fds) const {
    if (pidfd_.valid()) fds.push_back(pidfd_.get());
    if (exec_) fds.push_back(exec_->fd());
  }
  bool needs_polling() const { return !pidfd_.valid(); }

  bool Exited() const {
    if (pidfd_.valid()) {
      pollfd state{.fd = pidfd_.get(), .events = POLLIN};
      return poll(&state, 1, 0) > 0;
    }
    const auto status = ReadTaskStatus(id_);
    return !status.ok() || status->exited() || ReadStartTicks(id_).value_or(0) != start_ticks_;
  }

  std::optional<Ending> CheckAccess(const Caller& caller) {
    // Check access before detachment: a set-uid exec can happen between the two checks, and must
    // not be mistaken for a plain loss of access.
    const Status allowed = MayTraceAnyThread(caller);
    bool detached = false;
    if (exec_ && exec_->Detached()) {
      detached = exec_->inside_exec() || absl::IsPermissionDenied(MayTraceAnyThread(caller));
      exec_.reset();
    }
    // The task is in the middle of an exec, and the next check will tell how that ended.
    if (exec_ && exec_->inside_exec()) return std::nullopt;
    if (detached) {
      return Ending{"detached_at_exec",
                    fmt::format("process {} ran a program that is set-uid, set-gid, unreadable or "
                                "has capabilities, so measuring ended at that exec; it takes scope "
                                "host to follow it",
                                id_)};
    }
    if (!absl::IsPermissionDenied(allowed) || Exited()) return std::nullopt;
    return Ending{"access_lost", MessageOf(allowed)};
  }

 private:
  // A process can outlive its first thread, in which case another thread is checked.
  Status MayTraceAnyThread(const Caller& caller) const {
    Status allowed = MayTrace(caller, id_);
    if (!whole_process_ || !absl::IsNotFound(allowed)) return allowed;
    for (const pid_t tid : ListThreads(id_)) {
      if (!absl::IsNotFound(allowed = MayTrace(caller, tid))) break;
    }
    return allowed;
  }

  pid_t id_;
  bool whole_process_;
  uint64_t start_ticks_;
  Fd pidfd_;
  std::unique_ptr<ExecWatch> exec_;
};

TargetWatch::TargetWatch(const Target& target, const Caller& caller)
    : target_(target), caller_(caller) {}
TargetWatch::~TargetWatch() = default;

StatusOr<std::unique_ptr<TargetWatch>> TargetWatch::Create(const Target& target,
                                                           const Caller& caller, Quotas& quotas) {
  std::unique_ptr<TargetWatch> watch(new TargetWatch(target, caller));
  ASSIGN_OR_RETURN(watch->fds_, quotas.Acquire(caller, Resource::kFds, 2 * target.named().size()));
  for (const pid_t id : target.named()) {
    watch->tasks_.push_back(std::make_unique<Task>(id, target.kind == Target::kProcesses,
                                                   !PermissionsOf(caller).see_other_tasks));
  }
  return watch;
}

void TargetWatch::WatchLaterChildren(Quotas& quotas) {
  if (target_.children != Target::kAllChildren) return;
  offspring_.emplace(ListTargetProcesses(caller_, target_), caller_, quotas);
}

void TargetWatch::AddWakeups(std::vector<int>& fds) const {
  for (const auto& task : tasks_) task->AddWakeups(fds);
}

std::optional<Ending> TargetWatch::Check(uint64_t now_ns) {
  bool polls = target_.kind == Target::kCgroup;
  for (auto& task : tasks_) {
    const bool exited = task->Exited();
    if (!PermissionsOf(caller_).see_other_tasks) {
      if (auto ending = task->CheckAccess(caller_)) return ending;
    }
    polls = polls || !PermissionsOf(caller_).see_other_tasks || task->needs_polling();
    if (exited) task.reset();
  }
  std::erase(tasks_, nullptr);
  if (target_.per_task() && tasks_.empty()) {
    if (!HasLivingDescendant(caller_, target_) && !(offspring_ && offspring_->AnyLives())) {
      return Ending{"target_exited", !offspring_ || offspring_->complete() ? "" : kMayCutOffAChild};
    }
    polls = true;
  }
  deadline_ns_ = polls ? now_ns + kRecheckPeriodNs : kNever;
  if (target_.kind == Target::kCgroup && CgroupWasRemoved(target_.cgroup.get())) {
    return Ending{"target_exited",
                  fmt::format("cgroup {} was removed", Printable(target_.cgroup_path))};
  }
  return std::nullopt;
}

}  // namespace tracerd::inline tasks
