#include "daemon/history/workloads.h"

#include <algorithm>
#include <utility>

#include "daemon/labels/placement.h"
#include "lib/base/units.h"
#include "lib/stream/schema.h"
#include "lib/stream/task_groups.h"
#include "lib/stream/usage_rows.h"
#include "lib/stream/watch_views.h"

namespace tracerd::inline history {
namespace {

struct Column {
  std::string_view name;
  uint64_t unit;
};
constexpr Column kColumns[kMeasures] = {{"sampled_ms", kMillisecond},
                                        {"cpu_ms", kMillisecond},
                                        {"runqueue_ms", kMillisecond},
                                        {"throttled_ms", kMillisecond},
                                        {"cpu_stall_ms", kMillisecond},
                                        {"memory_stall_ms", kMillisecond},
                                        {"io_stall_ms", kMillisecond},
                                        {"resident_kib", kKiB},
                                        {"memory_kib", kKiB},
                                        {"read_kib", kKiB},
                                        {"written_kib", kKiB},
                                        {"starts", 1},
                                        {"exits", 1}};

v1::Schema WorkloadSchema() {
  v1::Schema schema = MakeSchema(kWorkloadType, "", {{"elapsed_ms"}});
  for (const Column& column : kColumns) AddField(schema, {column.name});
  AddField(schema, {kLabelsField, v1::Field::LABELS}, /*context=*/true);
  return schema;
}

uint64_t Cell(const Rows& rows, size_t row, std::string_view field) {
  return rows.value(row, rows.schema.Field(field));
}

}  // namespace

bool IsWorkloadSchema(const RowSchema& schema) {
  return schema.type() == kWorkloadType && LabelsField(schema) == kWorkloadLabelsField;
}

void WriteWorkloads(const Workloads& workloads, uint64_t time_ns, uint64_t elapsed_ms,
                    RowCopier& out) {
  static const auto& schema = *new v1::Schema(WorkloadSchema());
  const BatchBuilder::TableId table = out.Table(schema);
  for (const auto& [labels, measures] : workloads) {
    if (measures == Measures{}) continue;
    uint64_t* row = out.builder().AddRow(table);
    row[kTimeField] = time_ns;
    row[kElapsedField] = elapsed_ms;
    std::ranges::copy(measures, row + kFirstMeasureField);
    row[kWorkloadLabelsField] = labels;
    out.builder().FlushIfFull();
  }
}

WorkloadTally::Workload& WorkloadTally::WorkloadOf(v1::TaskLabels labels) {
  labels.mutable_origin()->clear_process_name();
  labels.mutable_origin()->clear_ancestors();
  const auto [workload, is_new] = workloads_.try_emplace(out_.Labels(labels));
  if (is_new) workload->second.place = PlacementOf(labels.origin().cgroup()).workload_cgroup;
  return workload->second;
}

WorkloadTally::Workload& WorkloadTally::WorkloadOf(const Segment& segment, uint64_t labels) {
  Workload*& workload = by_input_labels_[labels];
  if (workload == nullptr) workload = &WorkloadOf(segment.labels(labels));
  return *workload;
}

void WorkloadTally::AddSample(const Segment& segment, uint64_t labels, uint64_t period_ns) {
  WorkloadOf(segment, labels).sums[kSampledMs] += period_ns;
}

void WorkloadTally::AddCgroup(const Rows& rows, size_t row) {
  v1::TaskLabels labels = rows.segment.labels(rows.value(row, LabelsField(rows.schema)));
  v1::TaskOrigin& origin = *labels.mutable_origin();
  const Placement placement = PlacementOf(origin.cgroup());
  if (placement.workload_cgroup.empty()) return;
  // The account covers other users' processes too, unless it is below the user's own manager.
  if (placement.owner != origin.owner_uid()) origin.Clear();
  origin.set_cgroup(placement.workload_cgroup);
  Measures& sums = WorkloadOf(std::move(labels)).sums;
  sums[kCpuMs] += Cell(rows, row, "cpu_ns");
  sums[kThrottledMs] += Cell(rows, row, "throttled_ns");
  sums[kCpuStallMs] += Cell(rows, row, "cpu_stall_ns");
  sums[kMemoryStallMs] += Cell(rows, row, "memory_stall_ns");
  sums[kIoStallMs] += Cell(rows, row, "io_stall_ns");
  sums[kMemoryKib] = Cell(rows, row, "memory_bytes");
  accounted_[placement.workload_cgroup] = sums[kMemoryKib] != 0;
}

void WorkloadTally::Add(const Rows& rows) {
  const std::string& type = rows.schema.type();
  const int labels = LabelsField(rows.schema);
  if (type != kWatchType && std::exchange(accounts_are_old_, false)) accounted_.clear();
  for (size_t row = rows.begin; row < rows.end; ++row) {
    if (type == kCgroupUsageType) {
      AddCgroup(rows, row);
      continue;
    }
    Measures& sums = WorkloadOf(rows.segment, rows.value(row, labels)).sums;
    if (type == kProcessUsageType) {
      sums[kRunqueueMs] += Cell(rows, row, "runqueue_ns");
      sums[kResidentKib] += Cell(rows, row, "resident_bytes");
      sums[kReadKib] += Cell(rows, row, "read_bytes");
      sums[kWrittenKib] += Cell(rows, row, "written_bytes");
    } else if (type == kWatchType) {
      sums[kStarts] += rows.schema.name() == "exec";
      sums[kExits] += rows.schema.name() == "exit";
    }
  }
}

void WorkloadTally::ForgetLevels() {
  for (auto& [labels, workload] : workloads_) workload.sums[kResidentKib] = 0;
}

void WorkloadTally::Write(uint64_t since_ns, uint64_t until_ns) {
  Workloads rounded;
  for (auto& [labels, workload] : workloads_) {
    Measures& sums = workload.sums;
    const auto account = accounted_.find(workload.place);
    if (account == accounted_.end()) sums[kCpuMs] = sums[kSampledMs];
    if (account == accounted_.end() || !account->second) sums[kMemoryKib] = sums[kResidentKib];
    for (size_t i = 0; i < kMeasures; ++i) {
      rounded[labels][i] = (sums[i] + kColumns[i].unit / 2) / kColumns[i].unit;
    }
  }
  WriteWorkloads(rounded, until_ns, (until_ns - since_ns) / kMillisecond, out_);
  by_input_labels_.clear();
  workloads_.clear();
  accounts_are_old_ = true;
}

}  // namespace tracerd::inline history
