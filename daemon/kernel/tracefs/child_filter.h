// Keeps a trace to the target's own processes. tracefs cannot follow new threads without following
// new children too, so for a target without children their records are left out here.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include "daemon/source/target.h"
#include "daemon/tasks/task_table.h"
#include "lib/tracefmt/event_format.h"
#include "lib/tracefmt/raw_record.h"

namespace tracerd::inline tracefs {

class ChildFilter {
 public:
  explicit ChildFilter(const Target& target) : pids_(target.ids.begin(), target.ids.end()) {}

  // `name` is such as "sched:sched_switch".
  void AddEvent(std::string_view name, const EventFormat& format);
  bool Keeps(const RawRecord& record, TaskTable& tasks) const;

 private:
  absl::flat_hash_set<pid_t> pids_;
  // By a record's type: the field that names the thread which is woken, or switched to. The kernel
  // records these events for that thread too, whichever task was running.
  absl::flat_hash_map<uint32_t, EventField> subjects_;
};

}  // namespace tracerd::inline tracefs
