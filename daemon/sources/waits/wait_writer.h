// Writes the rows of the waits source. Where there is a worker, its thread does the writing, and
// what a row needs besides its stack travels through the queue as the sample's raw data.
#pragma once

#include <absl/synchronization/mutex.h>

#include <string>
#include <vector>

#include "daemon/sources/waits/thread_accounts.h"
#include "daemon/sources/waits/wait_objects.h"
#include "daemon/stacks/stack_worker.h"

namespace tracerd::sources::waits {

class WaitWriter final : public StackRowWriter {
 public:
  explicit WaitWriter(BatchBuilder& builder);

  // These give the raw data of a row, which lasts until the next such call.
  std::string_view PackWait(const wait_record& wait, bool open, const WaitObject& object);
  std::string_view PackWaker(pid_t woken_tid);
  // For a row that only calls WriteTimes.
  std::string_view PackTimes();

  // Times wait here and not in the queue, which may drop rows.
  void AddTimes(const wait_task& task, const StateTimes& times);
  bool has_times();
  void WriteTimes(uint64_t time_ns);

  void WriteRow(const SampleRow& row, uint32_t stack, v1::Stack::End end) override;
  void WriteLateNames(SampleStacks& stacks, uint64_t watermark_ns) override;

 private:
  struct Packed;
  struct Times {
    wait_task task;
    StateTimes ns;
  };

  std::string_view Pack(const Packed& packed, const WaitObject& object);

  BatchBuilder& builder_;
  const BatchBuilder::TableId times_table_, waits_, wakeups_, late_names_;
  std::string packed_;
  absl::Mutex mutex_;
  std::vector<Times> times_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tracerd::sources::waits
