// Unwinds and names a source's samples on a thread of its own, so that the thread that drains the
// kernel's buffers never waits for a symbol. From Start to Finish only this thread may use the
// builder: the source sends its samples, losses and notes through the queue.
#pragma once

#include <deque>
#include <thread>

#include "daemon/kernel/perf/perf_reader.h"
#include "daemon/source/source.h"
#include "daemon/stacks/runtimes/capture_scout.h"
#include "daemon/stacks/sample_queue.h"

namespace tracerd::inline stacks {

// What a source does with its unwound samples. It is called on the worker's thread.
class StackRowWriter {
 public:
  virtual ~StackRowWriter() = default;
  // `stack` is an id in the builder.
  virtual void WriteRow(const SampleRow& row, uint32_t stack, v1::Stack::End end) = 0;
  // Called between batches about once a second, and after the last.
  virtual void WriteLateNames(SampleStacks& /*stacks*/, uint64_t /*watermark_ns*/) {}
};

class StackWorker {
 public:
  // Sizes the queue by the grant's buffer_bytes and the caller's quota, and starts the thread.
  static StatusOr<std::unique_ptr<StackWorker>> Create(const SourceContext& context,
                                                       const StackOptions& options,
                                                       StackRowWriter& writer);

  StackWorker(const SourceContext& context, const StackOptions& options, StackRowWriter& writer,
              size_t queue_bytes);
  // Without Finish, what is queued is thrown away.
  ~StackWorker();

  Status Start();
  // Call it once, before the reader starts. It gets the capture of managed frames ready, with
  // `hook` or else the reader's.
  void Follow(const SourceContext& context, PerfReader& reader,
              std::shared_ptr<SampleHook> hook = nullptr);
  SampleQueue& queue() { return queue_; }
  // Only for use on the worker's thread.
  SampleStacks& stacks() { return stacks_; }
  // Call it after each drain. It wakes the worker a few times a second, as larger batches cost
  // less, and more often while a process with a managed runtime is young. Returns the time by which
  // it wants the next drain.
  uint64_t SendIfDue(uint64_t now_ns, uint64_t watermark_ns);
  // Call it with each change that the source's reader hands out.
  void OnChange(const TaskChange& change, TaskTable& tasks);
  // Waits until the samples so far are rows, as a snapshot needs. The kernel's buffers fill
  // meanwhile, so it gives up after two seconds.
  void CatchUp(uint64_t watermark_ns) { queue_.SendAndWait(watermark_ns, absl::Seconds(2)); }
  // Waits until every queued sample is a row, and ends the thread.
  void Finish(uint64_t watermark_ns);
  // Only after Finish.
  void AddTotals(v1::Totals& totals) { stacks_.AddTotals(builder_, totals); }

 private:
  // A parcel whose rows have been unwound, and wait for their source lines.
  struct Unwound {
    std::unique_ptr<Parcel> parcel;
    // Of its first row in the batch.
    size_t position;
    uint64_t lines_mark;
  };

  void Run();
  void Unwind(std::unique_ptr<Parcel> parcel);
  void UnwindAhead();
  void Write(const Unwound& unwound);

  BatchBuilder& builder_;
  StackRowWriter& writer_;
  const uint64_t send_period_ns_;
  const bool is_trigger_;
  Allowance queue_allowance_;
  SampleStacks stacks_;
  SampleQueue queue_;
  std::deque<Unwound> backlog_;
  // Those of parcels that were unwound ahead.
  std::vector<Errand> late_errands_;
  CaptureScout scout_;
  uint64_t next_send_ns_ = 0;
  uint64_t last_send_ns_ = 0;
  std::atomic<bool> abandoned_{false};
  std::thread thread_;
};

}  // namespace tracerd::inline stacks
