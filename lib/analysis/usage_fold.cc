#include "lib/analysis/usage_fold.h"

#include "lib/stream/schema.h"
#include "lib/stream/task_groups.h"
#include "lib/stream/usage_rows.h"

namespace tracerd::inline analysis {

std::string WorkloadName(const v1::TaskLabels& labels) {
  if (labels.container().empty()) return labels.unit();
  // Users name their own containers, and so could pass for each other's or for a unit.
  if (labels.unit().starts_with("user@")) {
    return labels.unit().substr(0, labels.unit().find('/')) + "/" + labels.container();
  }
  return labels.pod().empty() ? labels.container() : PodName(labels) + "/" + labels.container();
}

void UsageFold::Add(const Rows& rows) {
  const RowSchema& schema = rows.schema;
  const bool is_process = schema.type() == kProcessUsageType;
  const bool is_cgroup = schema.type() == kCgroupUsageType;
  if (!is_process && !is_cgroup && schema.type() != kThreadUsageType) return;
  const auto column = [&](std::string_view name) { return rows.column(schema.Field(name)); };
  const uint64_t *pids = column("pid"), *tids = column("tid"), *comms = column("comm"),
                 *elapsed = column("elapsed_ns"), *cpu = column("cpu_ns"),
                 *runqueue = column("runqueue_ns"), *threads = column("threads"),
                 *resident = column("resident_bytes"), *labels = rows.column(LabelsField(schema));
  for (size_t row = rows.begin; row < rows.end; ++row) {
    if (rows.time_ns(row) > time_ns) {
      time_ns = rows.time_ns(row);
      elapsed_ns += elapsed[row];
    }
    if (is_cgroup) {
      const std::string name = WorkloadName(rows.segment.labels(labels[row]));
      WorkloadUsage& workload =
          workloads[workloads.contains(name) || room.Take() ? name : kOtherName];
      workload.cpu_ns += cpu[row];
      workload.throttled_ns += column("throttled_ns")[row];
      workload.has_pressure = FindProperty(schema.proto().properties(), "pressure") == "1";
      workload.cpu_stall_ns += column("cpu_stall_ns")[row];
      workload.memory_stall_ns += column("memory_stall_ns")[row];
      workload.io_stall_ns += column("io_stall_ns")[row];
      continue;
    }
    bool is_other = !processes.contains(pids[row]) && !room.Take();
    ProcessUsage& process = processes[is_other ? 0 : pids[row]];
    is_other = is_other || (!is_process && !process.threads.contains(tids[row]) && !room.Take());
    ThreadUsage& task = is_process ? process : process.threads[is_other ? 0 : tids[row]];
    task.comm = is_other ? kOtherName : rows.segment.text(comms[row]);
    task.cpu_ns += cpu[row];
    task.runqueue_ns += runqueue[row];
    if (!is_process || is_other) continue;
    process.labels = rows.segment.labels(labels[row]);
    process.thread_count = threads[row];
    process.resident_bytes = resident[row];
  }
}

}  // namespace tracerd::inline analysis
