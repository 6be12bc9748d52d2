// Side-band records report forks, execs, exits and mappings. They have rings of their own, so that
// a flood of samples cannot crowd them out, and their loss is never mistaken for a sample's.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "daemon/kernel/perf/mapping_lister.h"
#include "daemon/kernel/perf/perf_ring.h"
#include "daemon/tasks/task_table.h"

namespace tracerd::inline perf {

perf_event_attr MakeSideBandAttr(TaskTable::Mappings mappings);

struct TaskChange {
  enum Kind { kFork, kComm, kExec, kExit, kMapping, kLost };
  Kind kind = kLost;
  uint64_t time_ns = 0;
  pid_t pid = 0;
  pid_t tid = 0;
  pid_t parent_pid = 0;
  pid_t parent_tid = 0;
  std::string comm;
  NewMapping mapping;
  uint64_t lost = 0;
  // For an exec: it is known to have left the process in the target.
  bool is_complete = false;
};

// Holds task changes that have been read from the rings, until the merge reaches their time.
class SideBand {
 public:
  explicit SideBand(TaskTable& tasks) : tasks_(tasks) {}

  // For rings that an EventFilter writes to. `lister` must outlive this object.
  void ListMappingsWith(MappingLister& lister) { lister_ = &lister; }
  // Adds the mappings that the lister finds. `read_rings` calls Read for every ring.
  void ListMappings(const std::function<void()>& read_rings);

  // Empties the ring, and opens newly mapped files at once. False if it was empty.
  bool Read(PerfRing& ring);
  void Add(PerfRecord record);

  size_t size() const { return pending_.size(); }
  uint64_t next_time_ns() const { return pending_.empty() ? kNever : pending_.begin()->first; }
  // Applies the oldest change to the task table, and returns it.
  TaskChange ApplyNext();
  bool HasExitOf(pid_t tid) const { return pending_exits_.contains(tid); }

 private:
  std::optional<TaskChange> Parse(PerfRecord record);
  void AddFiltered(PerfRecord record);
  void Hold(TaskChange change);

  TaskTable& tasks_;
  MappingLister* lister_ = nullptr;
  // While ListMappings reads the rings: the processes that have run another program.
  std::optional<absl::flat_hash_set<pid_t>> replaced_;
  // Ordered by time, then by arrival. Rings are read one after another, so changes arrive out of
  // order.
  std::multimap<uint64_t, TaskChange> pending_;
  // The number of exits in `pending_`, by tid.
  absl::flat_hash_map<pid_t, size_t> pending_exits_;
};

}  // namespace tracerd::inline perf
