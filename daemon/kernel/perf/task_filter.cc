#include "daemon/kernel/perf/task_filter.h"

#include "daemon/host/proc.h"
#include "daemon/kernel/perf/attach.h"
#include "daemon/policy/access.h"
#include "daemon/policy/permissions.h"
#include "daemon/tasks/target_processes.h"

namespace tracerd::inline perf {
namespace {

constexpr size_t kThreadsPerRecheck = 32;
constexpr int kMaxNotes = 16;

bool IsRefusal(const Status& verdict, pid_t tid) {
  return !verdict.ok() && !absl::IsNotFound(verdict) && !IsExiting(tid);
}

}  // namespace

bool TaskFilter::Withholds(pid_t pid, uint64_t time_ns) {
  const auto denial = denied_.find(pid);
  if (denial == denied_.end() || time_ns < denial->second.from_ns) return false;
  ++withheld_;
  return true;
}

bool TaskFilter::IsRoot(pid_t pid) const { return std::ranges::count(target_.named(), pid) != 0; }

bool TaskFilter::IsExcludedChild(pid_t pid) const {
  return target_.children == Target::kNoChildren && !IsRoot(pid);
}

void TaskFilter::FollowOnlyTarget() {
  followed_.emplace();
  awaits_exec_ = target_.from_exec;
  if (awaits_exec_) return;
  for (const pid_t id : ListTargetProcesses(caller_, target_)) followed_->insert(id);
}

void TaskFilter::Follow(const TaskChange& change) {
  if (change.kind == TaskChange::kExec && awaits_exec_ && IsRoot(change.pid)) {
    awaits_exec_ = false;
    followed_->insert(change.pid);
  }
  if (change.kind != TaskChange::kFork) return;
  followed_->erase(change.tid);
  if (target_.follows_children() && followed_->contains(change.parent_pid)) {
    followed_->insert(change.pid);
  }
}

void TaskFilter::OnChange(const TaskChange& change, PerfSink& sink) {
  if (followed_) Follow(change);
  if (PermissionsOf(caller_).see_other_tasks) return;
  if (change.kind == TaskChange::kFork && change.pid != change.parent_pid) {
    denied_.erase(change.pid);
    const auto parent = denied_.find(change.parent_pid);
    if (parent != denied_.end() && parent->second.from_ns <= change.time_ns) {
      denied_[change.pid] = {change.time_ns};
    }
  }
  if (change.kind == TaskChange::kMapping) inside_exec_.erase(change.pid);
  if (change.kind == TaskChange::kLost) inside_exec_.clear();
  if (change.kind == TaskChange::kExec) {
    if (!change.is_complete) inside_exec_.insert(change.pid);
    if (denied_.contains(change.pid) && MayTrace(caller_, change.pid).ok()) {
      denied_.erase(change.pid);
    } else {
      Check(change.tid, change.pid, change.time_ns, sink);
    }
  }
  if (change.kind == TaskChange::kExit) CheckForDetach(change, sink);
}

void TaskFilter::Check(pid_t tid, pid_t pid, uint64_t from_ns, PerfSink& sink) {
  if (!checks_tasks_ || denied_.contains(pid) || IsExcludedChild(pid)) return;
  const Status verdict = MayTrace(caller_, tid);
  // If an exit is pending, the kernel has detached the task, and all its records predate the
  // refusal.
  if (!IsRefusal(verdict, tid) || exit_is_pending_(tid)) return;
  denied_[pid] = {from_ns};
  Note("task_dropped", fmt::format("left out from here on: {}", MessageOf(verdict)), sink);
}

// At a set-uid exec the kernel ends a task's events with an ordinary EXIT record.
void TaskFilter::CheckForDetach(const TaskChange& exit, PerfSink& sink) {
  const bool inside_exec = inside_exec_.erase(exit.tid) != 0;
  // The session itself reports a detachment of the target's own processes.
  if (IsRoot(exit.pid) || exit.tid != exit.pid || denied_.contains(exit.pid)) return;
  if (IsExcludedChild(exit.pid)) return;
  // `inside_exec` comes from records, so it works even if the program has long since exited.
  if (!inside_exec && (!TaskExists(exit.pid) || !IsRefusal(MayTrace(caller_, exit.tid), exit.tid)))
    return;
  Note("detached_at_exec",
       fmt::format("process {} ran a set-uid, privileged or unreadable program, and is not "
                   "followed beyond that exec",
                   exit.pid),
       sink);
}

void TaskFilter::Recheck(const TaskTable& tasks, PerfSink& sink) {
  if (followed_) {
    absl::erase_if(*followed_, [&](pid_t id) { return !tasks.HasProcess(id) && !IsRoot(id); });
  }
  if (PermissionsOf(caller_).see_other_tasks) return;
  // A round later, the last of its records have been read.
  for (auto denial = denied_.begin(); denial != denied_.end();) {
    const bool gone = !TaskExists(denial->first);
    const bool was_gone = std::exchange(denial->second.seen_gone, gone);
    const auto current = denial++;
    if (gone && was_gone) denied_.erase(current);
  }

  auto threads = tasks.LiveThreads();
  std::sort(threads.begin(), threads.end());
  const auto is_done = [&](const auto& thread) { return thread.first <= last_rechecked_; };
  std::rotate(threads.begin(), std::partition_point(threads.begin(), threads.end(), is_done),
              threads.end());
  threads.resize(std::min(threads.size(), kThreadsPerRecheck));
  for (const auto& [tid, pid] : threads) {
    // A start time of 0 withholds every record that has not yet been handed out.
    Check(tid, pid, 0, sink);
    last_rechecked_ = tid;
  }
}

void TaskFilter::Note(std::string_view code, std::string_view text, PerfSink& sink) {
  if (++notes_ < kMaxNotes) sink.OnNote(code, text);
  if (notes_ == kMaxNotes) sink.OnNote(code, fmt::format("{} (no more will be listed)", text));
}

}  // namespace tracerd::inline perf
