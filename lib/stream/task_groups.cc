#include "lib/stream/task_groups.h"

#include <algorithm>
#include <tuple>

#include "lib/stream/task_labels.h"

namespace tracerd::inline stream {
namespace {

int ContextField(const RowSchema& schema, std::string_view name) {
  const int field = schema.Field(name);
  return field != kNoField && schema.proto().fields(field).context() ? field : kNoField;
}

int PidField(const RowSchema& schema) {
  const int process = ContextField(schema, kProcessField);
  return process != kNoField ? process : schema.Field("pid");
}

}  // namespace

const std::vector<std::string>& TaskKeys() {
  static const auto* const keys =
      new std::vector<std::string>{"user", "unit", "container", "pod", "process", "thread"};
  return *keys;
}

int LabelsField(const RowSchema& schema) {
  const int last = schema.proto().fields_size() - 1;
  return schema.proto().fields(last).type() == v1::Field::LABELS ? last : kNoField;
}

std::string PodName(const v1::TaskLabels& labels) {
  if (labels.pod_namespace().empty()) return labels.pod();
  return labels.pod_namespace() + "/" + labels.pod();
}

TaskGrouper::TaskGrouper(const std::vector<std::string>& keys) {
  for (const std::string& key : keys) {
    if (std::ranges::count(TaskKeys(), key) != 0) keys_.push_back(key);
  }
}

bool TaskGrouper::Has(std::string_view key) const { return std::ranges::count(keys_, key) != 0; }

Status TaskGrouper::Check(const RowSchema& schema) const {
  for (const std::string& key : keys_) {
    const int field = key == "thread"    ? schema.Field("tid")
                      : key == "process" ? PidField(schema)
                                         : LabelsField(schema);
    if (field != kNoField) continue;
    return Failed("these results cannot be kept apart by {}: {}", key,
                  schema.Field("tid") != kNoField
                      ? "their tasks have no labels, as from an older tracerd or from perf"
                  : key == "thread" ? "they were added up without it"
                                    : "they were added up without it; give --by when measuring");
  }
  return OkStatus();
}

TaskGroup TaskGrouper::GroupOf(const v1::TaskLabels& labels, uint64_t pid, uint64_t tid) const {
  TaskGroup group;
  for (const std::string& key : keys_) {
    group.push_back(key == "user"        ? labels.user()
                    : key == "unit"      ? labels.unit()
                    : key == "container" ? labels.container()
                    : key == "pod"       ? PodName(labels)
                                         : std::to_string(key == "process" ? pid : tid));
  }
  return group;
}

void TaskGrouper::ForEachRun(const Rows& rows,
                             const std::function<void(const TaskGroup&, const Rows&)>& take) const {
  const RowSchema& schema = rows.schema;
  const uint64_t* labels = rows.column(LabelsField(schema));
  const uint64_t* pids = rows.column(Has("process") ? PidField(schema) : kNoField);
  const uint64_t* tids = rows.column(Has("thread") ? schema.Field("tid") : kNoField);
  const int process = ContextField(schema, kProcessField);
  const auto task_at = [&](size_t row) {
    const uint64_t owner = rows.value(row, process);
    return std::tuple(process == kNoField || owner != 0, owner == kUnseenProcesses, labels[row],
                      pids[row], tids[row]);
  };
  for (Rows run = rows; run.begin < rows.end; run.begin = run.end) {
    const auto task = task_at(run.begin);
    run.end = run.begin + 1;
    while (run.end < rows.end && task_at(run.end) == task) ++run.end;
    const auto [has_task, is_unseen, id, pid, tid] = task;
    if (!has_task) continue;
    take(is_unseen ? TaskGroup(keys_.size(), "[new threads]")
                   : GroupOf(rows.segment.labels(id), pid, tid),
         run);
  }
}

std::string TaskGrouper::Text(const TaskGroup& group) {
  std::string text;
  for (const std::string& value : group) {
    if (!text.empty()) text += ", ";
    text += value.empty() ? "-" : value;
  }
  return text;
}

}  // namespace tracerd::inline stream
