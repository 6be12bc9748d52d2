// Sorts rows into groups by their tasks, for --by and for the labels of /metrics.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "lib/stream/segment.h"

namespace tracerd::inline stream {

// A value for each key; empty where the task has none.
using TaskGroup = std::vector<std::string>;

// user, unit, container, pod, process and thread.
const std::vector<std::string>& TaskKeys();

// The index of the field of type LABELS, or kNoField.
int LabelsField(const RowSchema& schema);

// "NAMESPACE/NAME", or what is known of that.
std::string PodName(const v1::TaskLabels& labels);

class TaskGrouper {
 public:
  TaskGrouper() = default;
  // Takes those of `keys` that are among TaskKeys.
  explicit TaskGrouper(const std::vector<std::string>& keys);

  const std::vector<std::string>& keys() const { return keys_; }
  bool empty() const { return keys_.empty(); }

  // An error, with the cure, if rows of this schema lack what a key needs.
  Status Check(const RowSchema& schema) const;
  // Calls `take` for each run of rows that are in one group. Totals of no task are left out.
  void ForEachRun(const Rows& rows,
                  const std::function<void(const TaskGroup&, const Rows&)>& take) const;
  TaskGroup GroupOf(const v1::TaskLabels& labels, uint64_t pid, uint64_t tid) const;

  // The values with ", " between them, and "-" for none.
  static std::string Text(const TaskGroup& group);

 private:
  bool Has(std::string_view key) const;

  std::vector<std::string> keys_;
};

}  // namespace tracerd::inline stream
