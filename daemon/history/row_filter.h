// Which of a history's rows a caller gets: those in the target, and theirs to see when recorded.
#pragma once

#include <absl/container/flat_hash_set.h>

#include <functional>
#include <string>

#include "daemon/labels/selector.h"
#include "lib/stream/row_copier.h"

namespace tracerd::inline history {

class RowFilter {
 public:
  static StatusOr<RowFilter> Create(const Caller& caller, const v1::Target& target);

  bool sees_all() const { return sees_all_; }
  bool takes_all() const { return sees_all_ && !has_target_; }
  // Roll-ups have no ids of tasks.
  bool needs_ids() const { return !pids_.empty() || !tids_.empty(); }

  // Usage is not kept for processes.
  bool has_usage() const { return !needs_ids() && target_.name().empty(); }
  // A cgroup's account cannot be split by user, or by the cgroups in it.
  bool uses_accounts() const { return sees_all_ && target_.cgroup().empty(); }

  // The labels as the caller would have been given them.
  v1::TaskLabels Shown(v1::TaskLabels labels) const;
  // For rows on their way to the caller. They refer to this filter.
  CopyOptions copy_options() const;

  // Calls `take` for each run of rows that pass. One filter only may be used on a segment.
  void ForEachRun(const Rows& rows, const std::function<void(const Rows&)>& take) const;

 private:
  enum Verdict : uint8_t { kUnknown, kNo, kYes, kByIds };

  RowFilter(const Caller& caller, const v1::Target& target);
  Verdict Judge(const v1::TaskLabels& labels) const;
  bool IsInPlace(const v1::TaskLabels& labels) const;

  Caller caller_;
  v1::Target target_;
  bool sees_all_;
  bool has_target_;
  Selector selector_;
  absl::flat_hash_set<uint64_t> pids_;
  absl::flat_hash_set<uint64_t> tids_;
};

}  // namespace tracerd::inline history
