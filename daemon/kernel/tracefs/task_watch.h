// Tracks each thread's name and process as of each tracefs record. A record gives only a tid, and
// the task may be renamed or gone by the time it is read.
#pragma once

#include <deque>
#include <memory>
#include <utility>
#include <vector>

#include "daemon/kernel/tracefs/recorder.h"
#include "daemon/kernel/tracefs/thread_changes.h"
#include "daemon/tasks/task_table.h"

namespace tracerd::inline tracefs {

class TaskWatch {
 public:
  // Follows tasks by BPF where it can, and else in an instance.
  static StatusOr<std::unique_ptr<TaskWatch>> Create(const SourceContext& context,
                                                     bool follow_forks);
  TaskWatch(const SourceContext& context, std::unique_ptr<ThreadChanges> source)
      : context_(context), tasks_(context.caller), source_(std::move(source)) {}

  // Call it before starting the source's recorder. The watch keeps running while that recorder is
  // paused.
  Status Start();
  void AddWakeups(std::vector<int>& fds) const { source_->AddWakeups(fds); }
  // Reads the changes up to `now_ns`. Call it before each Drain of the source's recorder.
  Status Collect(uint64_t now_ns);

  // Applies the changes up to `time_ns`. Call it with each watermark too, to keep memory bounded.
  void AdvanceTo(uint64_t time_ns) {
    if (time_ns >= next_change_ns_) [[unlikely]]
      ApplyChanges(time_ns);
  }
  TaskTable& tasks() { return tasks_; }

 private:
  void ApplyChanges(uint64_t time_ns);

  const SourceContext context_;
  TaskTable tasks_;
  const std::unique_ptr<ThreadChanges> source_;
  bool started_ = false;
  bool noted_loss_ = false;
  std::deque<ThreadChange> changes_;
  uint64_t next_change_ns_ = kNever;
};

}  // namespace tracerd::inline tracefs
