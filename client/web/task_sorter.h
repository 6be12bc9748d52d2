// Applies the page's filters to rows, and names the group of each row that passes.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "client/web/survey.h"

namespace tracerd::inline web {

// `key` is one of kLabelKeys.
std::string LabelValue(const v1::TaskLabels& labels, std::string_view key);

// For one pass over a recording. Keeps references to `only` and `survey`.
class TaskSorter {
 public:
  // With an empty `by`, all rows are in the group "".
  TaskSorter(const TaskFilters& only, std::string by, const Survey& survey)
      : only_(only), by_(std::move(by)), survey_(survey) {}

  // Null if the row's task is filtered out; else valid until the next call. `comm` is its name.
  const std::string* GroupOf(const Rows& rows, size_t row, std::string_view comm) const;
  // Whether it needs more of a task than its host and labels.
  bool looks_at_processes() const;

 private:
  struct Task;
  struct Fields;

  std::string ValueOf(const Task& task, std::string_view key) const;
  std::optional<std::string> Sort(const Task& task) const;

  const TaskFilters& only_;
  const std::string by_;
  const Survey& survey_;
};

}  // namespace tracerd::inline web
