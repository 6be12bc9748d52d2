#include "client/web/task_sorter.h"

#include <absl/container/flat_hash_map.h>

#include <tuple>

#include "lib/base/text.h"
#include "lib/stream/task_groups.h"

namespace tracerd::inline web {
namespace {

// A process can change its name, so only its pid identifies it.
std::string_view PidIn(std::string_view process) { return process.substr(process.rfind(' ') + 1); }

}  // namespace

struct TaskSorter::Task {
  const StreamInfo& stream;
  const v1::TaskLabels& labels;
  uint64_t pid;
  std::string_view comm;
};

struct TaskSorter::Fields {
  explicit Fields(const RowSchema& schema)
      : labels(LabelsField(schema)), pid(schema.Field("pid")) {}

  const int labels;
  const int pid;
  // By labels, pid and the address of the name, which lasts as long as the schema's segment.
  absl::flat_hash_map<std::tuple<uint64_t, uint64_t, const void*>, std::optional<std::string>>
      known;
};

std::string LabelValue(const v1::TaskLabels& labels, std::string_view key) {
  return key == "unit"        ? labels.unit()
         : key == "container" ? labels.container()
         : key == "pod"       ? PodName(labels)
                              : labels.user();
}

std::string TaskSorter::ValueOf(const Task& task, std::string_view key) const {
  if (key == kHostKey) return Printable(task.stream.host);
  if (key == kNameKey) return Printable(task.comm);
  if (key != kProcessKey) return Printable(LabelValue(task.labels, key));
  std::string_view name = task.comm;
  if (const auto stream = survey_.streams.find(task.stream.index);
      stream != survey_.streams.end()) {
    const auto known = stream->second.process_names.find(task.pid);
    if (known != stream->second.process_names.end()) name = known->second;
  }
  return fmt::format("{} {}", Printable(name), task.pid);
}

std::optional<std::string> TaskSorter::Sort(const Task& task) const {
  for (const auto& [key, wanted] : only_) {
    const std::string value = ValueOf(task, key);
    if (key == kProcessKey ? PidIn(value) != PidIn(wanted) : value != wanted) return std::nullopt;
  }
  return by_.empty() ? "" : ValueOf(task, by_);
}

const std::string* TaskSorter::GroupOf(const Rows& rows, size_t row, std::string_view comm) const {
  Fields& fields = rows.schema.State<Fields>(this, rows.schema);
  const uint64_t labels = rows.value(row, fields.labels);
  const uint64_t pid = rows.value(row, fields.pid);
  const auto [entry, is_new] = fields.known.try_emplace({labels, pid, comm.data()});
  if (is_new) entry->second = Sort({rows.segment.stream(), rows.segment.labels(labels), pid, comm});
  return entry->second ? &*entry->second : nullptr;
}

bool TaskSorter::looks_at_processes() const {
  return by_ == kNameKey || by_ == kProcessKey || only_.contains(kNameKey) ||
         only_.contains(kProcessKey);
}

}  // namespace tracerd::inline web
