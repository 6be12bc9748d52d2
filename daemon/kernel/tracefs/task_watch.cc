#include "daemon/kernel/tracefs/task_watch.h"

#include <sched.h>

#include "daemon/host/proc.h"
#include "daemon/kernel/tracefs/target_threads.h"

namespace tracerd::inline tracefs {
namespace {

uint64_t NumberOf(const EventFormat& format, std::string_view name, const RawRecord& record,
                  uint64_t otherwise) {
  const EventField* field = format.Find(name);
  return field != nullptr ? field->Integer(record.data) : otherwise;
}

std::string TextOf(const EventFormat& format, std::string_view name, const RawRecord& record) {
  const EventField* field = format.Find(name);
  return std::string(field != nullptr ? field->Bytes(record.bytes()) : "");
}

}  // namespace

StatusOr<std::unique_ptr<TaskWatch>> TaskWatch::Create(const SourceContext& context,
                                                       bool follow_forks) {
  std::unique_ptr<TaskWatch> watch(new TaskWatch(context));
  ASSIGN_OR_RETURN(watch->recorder_,
                   Recorder::Create(context, {.follow_forks = follow_forks, .bookkeeping = true}));
  const std::pair<Tracepoint, EventFormat*> events[] = {
      {{"task", "task_newtask"}, &watch->fork_},
      {{"task", "task_rename"}, &watch->rename_},
      {{"sched", "sched_process_exit"}, &watch->exit_}};
  for (const auto& [tracepoint, format] : events) {
    ASSIGN_OR_RETURN(*format, LoadEventFormat(tracepoint));
    RETURN_IF_ERROR(watch->recorder_->Enable(tracepoint));
  }
  return watch;
}

Status TaskWatch::Start() {
  if (std::exchange(started_, true)) return OkStatus();
  RETURN_IF_ERROR(recorder_->Start());
  // Load tasks now, since they may exit before their first record is read.
  if (context_.target.kind == Target::kHost) {
    for (const pid_t pid : ListProcesses()) tasks_.Load(pid);
  } else {
    for (const pid_t tid : ListTargetThreads(context_)) tasks_.Find(tid);
  }
  return OkStatus();
}

Status TaskWatch::Collect(uint64_t now_ns) {
  RETURN_IF_ERROR(recorder_->Drain(now_ns, *this).status());
  next_change_ns_ = changes_.empty() ? kNever : changes_.front().time_ns;
  return OkStatus();
}

void TaskWatch::OnRecords(uint32_t /*cpu*/, std::span<const RawRecord> records) {
  for (const RawRecord& record : records) {
    const auto is = [&](const EventFormat& format) {
      return RecordType(record.data) == format.id && record.size >= format.fixed_size;
    };
    const auto actor = static_cast<pid_t>(RecordTid(record.data));
    if (is(fork_)) {
      const bool is_thread = (NumberOf(fork_, "clone_flags", record, 0) & CLONE_THREAD) != 0;
      changes_.push_back({is_thread ? Change::kNewThread : Change::kNewProcess, record.time_ns,
                          actor, static_cast<pid_t>(NumberOf(fork_, "pid", record, 0)),
                          TextOf(fork_, "comm", record)});
    } else if (is(rename_)) {
      // Some kernels leave out the pid, as if a task only ever renamed itself.
      changes_.push_back({Change::kRename, record.time_ns, actor,
                          static_cast<pid_t>(NumberOf(rename_, "pid", record, actor)),
                          TextOf(rename_, "newcomm", record)});
    } else if (is(exit_)) {
      changes_.push_back({Change::kExit, record.time_ns, actor, actor, ""});
    }
  }
}

void TaskWatch::OnLoss(uint32_t /*cpu*/, uint64_t time_ns, uint64_t /*events*/) {
  changes_.push_back({Change::kLoss, time_ns, 0, 0, ""});
}

void TaskWatch::ApplyChanges(uint64_t time_ns) {
  for (; !changes_.empty() && changes_.front().time_ns <= time_ns; changes_.pop_front()) {
    const Change& change = changes_.front();
    if (change.kind == Change::kNewProcess || change.kind == Change::kNewThread) {
      const pid_t parent = tasks_.Find(change.actor).pid();
      const pid_t pid = change.kind == Change::kNewThread ? parent : change.tid;
      tasks_.OnFork(change.actor, parent, change.tid, pid);
      tasks_.OnComm(change.tid, pid, change.comm);
    } else if (change.kind == Change::kRename) {
      tasks_.OnComm(change.tid, 0, change.comm);
    } else if (change.kind == Change::kExit) {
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
