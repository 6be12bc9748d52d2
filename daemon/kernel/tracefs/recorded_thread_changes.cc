#include "daemon/kernel/tracefs/recorded_thread_changes.h"

#include <sched.h>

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

StatusOr<std::unique_ptr<RecordedThreadChanges>> RecordedThreadChanges::Create(
    const SourceContext& context, bool follow_forks) {
  std::unique_ptr<RecordedThreadChanges> changes(new RecordedThreadChanges);
  ASSIGN_OR_RETURN(changes->recorder_,
                   Recorder::Create(context, {.follow_forks = follow_forks, .bookkeeping = true}));
  const std::pair<Tracepoint, EventFormat*> events[] = {
      {{"task", "task_newtask"}, &changes->fork_},
      {{"task", "task_rename"}, &changes->rename_},
      {{"sched", "sched_process_exit"}, &changes->exit_}};
  for (const auto& [tracepoint, format] : events) {
    ASSIGN_OR_RETURN(*format, LoadEventFormat(tracepoint));
    RETURN_IF_ERROR(changes->recorder_->Enable(tracepoint));
  }
  return changes;
}

Status RecordedThreadChanges::Collect(uint64_t now_ns, std::deque<ThreadChange>& changes) {
  changes_ = &changes;
  return recorder_->Drain(now_ns, *this).status();
}

void RecordedThreadChanges::OnRecords(uint32_t /*cpu*/, std::span<const RawRecord> records) {
  for (const RawRecord& record : records) {
    const auto is = [&](const EventFormat& format) {
      return RecordType(record.data) == format.id && record.size >= format.fixed_size;
    };
    const auto actor = static_cast<pid_t>(RecordTid(record.data));
    if (is(fork_)) {
      const bool is_thread = (NumberOf(fork_, "clone_flags", record, 0) & CLONE_THREAD) != 0;
      changes_->push_back(
          {is_thread ? ThreadChange::kNewThread : ThreadChange::kNewProcess, record.time_ns, actor,
           static_cast<pid_t>(NumberOf(fork_, "pid", record, 0)), TextOf(fork_, "comm", record)});
    } else if (is(rename_)) {
      // Some kernels leave out the pid, as if a task only ever renamed itself.
      changes_->push_back({ThreadChange::kRename, record.time_ns, actor,
                           static_cast<pid_t>(NumberOf(rename_, "pid", record, actor)),
                           TextOf(rename_, "newcomm", record)});
    } else if (is(exit_)) {
      changes_->push_back({ThreadChange::kExit, record.time_ns, actor, actor, ""});
    }
  }
}

void RecordedThreadChanges::OnLoss(uint32_t /*cpu*/, uint64_t time_ns, uint64_t /*events*/) {
  changes_->push_back({ThreadChange::kLoss, time_ns, 0, 0, ""});
}

}  // namespace tracerd::inline tracefs
