// Tracks each thread's name and process as of each tracefs record. A record gives only a tid, and
// the task may be renamed or gone by the time it is read. So forks, renames and exits are recorded
// too, in a separate instance, where they cannot add to a source's count of lost events.
#pragma once

#include <deque>
#include <memory>
#include <string>

#include "daemon/kernel/tracefs/recorder.h"
#include "daemon/tasks/task_table.h"

namespace tracerd::inline tracefs {

class TaskWatch : private RecordSink {
 public:
  static StatusOr<std::unique_ptr<TaskWatch>> Create(const SourceContext& context,
                                                     bool follow_forks);

  // Call it before starting the source's recorder. The watch keeps running while that recorder is
  // paused.
  Status Start();
  void AddWakeups(std::vector<int>& fds) const { recorder_->AddWakeups(fds); }
  // Reads the changes up to `now_ns`. Call it before each Drain of the source's recorder.
  Status Collect(uint64_t now_ns);

  // Applies the changes up to `time_ns`. Call it with each watermark too, to keep memory bounded.
  void AdvanceTo(uint64_t time_ns) {
    if (time_ns >= next_change_ns_) [[unlikely]]
      ApplyChanges(time_ns);
  }
  TaskTable& tasks() { return tasks_; }
  const Instance& instance() const { return recorder_->instance(); }

 private:
  struct Change {
    enum Kind { kNewProcess, kNewThread, kRename, kExit, kLoss };
    Kind kind;
    uint64_t time_ns;
    pid_t actor;
    pid_t tid;
    std::string comm;
  };

  explicit TaskWatch(const SourceContext& context) : context_(context), tasks_(context.caller) {}

  void OnRecords(uint32_t cpu, std::span<const RawRecord> records) override;
  void OnLoss(uint32_t cpu, uint64_t time_ns, uint64_t events) override;
  void ApplyChanges(uint64_t time_ns);

  const SourceContext context_;
  TaskTable tasks_;
  std::unique_ptr<Recorder> recorder_;
  EventFormat fork_;
  EventFormat rename_;
  EventFormat exit_;
  bool started_ = false;
  bool noted_loss_ = false;
  std::deque<Change> changes_;
  uint64_t next_change_ns_ = kNever;
};

}  // namespace tracerd::inline tracefs
