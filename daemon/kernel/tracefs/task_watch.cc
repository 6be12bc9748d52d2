#include "daemon/kernel/tracefs/task_watch.h"

#include "daemon/host/proc.h"
#include "daemon/kernel/tracefs/bpf_thread_changes.h"
#include "daemon/kernel/tracefs/recorded_thread_changes.h"
#include "daemon/kernel/tracefs/target_threads.h"

namespace tracerd::inline tracefs {

StatusOr<std::unique_ptr<TaskWatch>> TaskWatch::Create(const SourceContext& context,
                                                       bool follow_forks) {
  if (auto by_bpf = FollowThreadsByBpf(context, follow_forks); by_bpf.ok()) {
    return std::make_unique<TaskWatch>(context, *std::move(by_bpf));
  }
  ASSIGN_OR_RETURN(auto recorded, RecordedThreadChanges::Create(context, follow_forks));
  return std::make_unique<TaskWatch>(context, std::move(recorded));
}

Status TaskWatch::Start() {
  if (std::exchange(started_, true)) return OkStatus();
  RETURN_IF_ERROR(source_->Start());
  // Load tasks now, since they may exit before their first record is read.
  if (context_.target.kind == Target::kHost) {
    for (const pid_t pid : ListProcesses()) tasks_.Load(pid);
  } else {
    for (const pid_t tid : ListTargetThreads(context_)) tasks_.Find(tid);
  }
  return OkStatus();
}

Status TaskWatch::Collect(uint64_t now_ns) {
  RETURN_IF_ERROR(source_->Collect(now_ns, changes_));
  next_change_ns_ = changes_.empty() ? kNever : changes_.front().time_ns;
  return OkStatus();
}

void TaskWatch::ApplyChanges(uint64_t time_ns) {
  for (; !changes_.empty() && changes_.front().time_ns <= time_ns; changes_.pop_front()) {
    const ThreadChange& change = changes_.front();
    if (change.kind == ThreadChange::kNewProcess || change.kind == ThreadChange::kNewThread) {
      const pid_t parent = tasks_.Find(change.actor).pid();
      const pid_t pid = change.kind == ThreadChange::kNewThread ? parent : change.tid;
      tasks_.OnFork(change.actor, parent, change.tid, pid);
      tasks_.OnComm(change.tid, pid, change.comm);
    } else if (change.kind == ThreadChange::kRename) {
      tasks_.OnComm(change.tid, 0, change.comm);
    } else if (change.kind == ThreadChange::kExit) {
      tasks_.OnExit(change.tid, change.time_ns);
    } else {
      tasks_.Reload();
      if (std::exchange(noted_loss_, true)) continue;
      context_.builder.AddNote("side_band_lost",
                               "tasks came and went too fast to follow, so some "
                               "events may lack their task's name and pid");
    }
  }
  next_change_ns_ = changes_.empty() ? kNever : changes_.front().time_ns;
}

}  // namespace tracerd::inline tracefs
