#include "daemon/kernel/tracefs/child_filter.h"

namespace tracerd::inline tracefs {

void ChildFilter::AddEvent(std::string_view name, const EventFormat& format) {
  const EventField* subject = name == "sched:sched_switch"          ? format.Find("next_pid")
                              : name.starts_with("sched:sched_wak") ? format.Find("pid")
                                                                    : nullptr;
  if (subject != nullptr) subjects_[format.id] = *subject;
}

bool ChildFilter::Keeps(const RawRecord& record, TaskTable& tasks) const {
  const auto in_target = [&](uint64_t tid) {
    return pids_.contains(tasks.Find(static_cast<pid_t>(tid)).pid());
  };
  if (in_target(RecordTid(record.data))) return true;
  const auto subject = subjects_.find(RecordType(record.data));
  return subject != subjects_.end() &&
         subject->second.offset + subject->second.size <= record.size &&
         in_target(subject->second.Integer(record.data));
}

}  // namespace tracerd::inline tracefs
