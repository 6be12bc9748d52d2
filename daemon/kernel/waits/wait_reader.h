// Follows a target's threads through the scheduler.
//
// BPF programs add up each thread's time by state, so the totals are exact and a context switch
// costs no record. A wait gets a record while waits are few, or if it is long, or by chance. Its
// length is known only at its end, so under load its stack is taken afterwards, when its system
// call returns and the user stack is still the same. A clock samples the threads that run.
#pragma once

#include <absl/container/flat_hash_set.h>

#include <memory>
#include <optional>
#include <vector>

#include "daemon/kernel/bpf/ring_wakeup.h"
#include "daemon/kernel/syscalls/record_ring.h"
#include "daemon/kernel/waits/wait_programs.h"
#include "daemon/kernel/waits/wait_samples.h"
#include "daemon/stacks/stack_worker.h"

namespace tracerd::inline kernel_waits {

struct WaitRequest {
  // Tell states apart, and find wakers. Otherwise a wait lasts until its thread runs again, and
  // its state is STATE_OTHER.
  bool blames = false;
  // Without it there are only accounts, and no worker.
  bool lists_waits = true;
  bool lists_preemptions = false;
  // Of the samples of running threads; 0 for none.
  uint32_t frequency = 0;
  StackOptions stacks;
};

// It is called on the session's thread, with rows in time order that last until it returns. To have
// one written, pass it to WaitReader::Enqueue.
class WaitSink {
 public:
  virtual ~WaitSink() = default;
  virtual void OnRunning(SampleRow row) = 0;
  virtual void OnWait(SampleRow row, const detailed_wait& wait, bool open) = 0;
  virtual void OnWaker(SampleRow /*row*/, pid_t /*woken_tid*/) {}
  // A thread's totals. Those from the ring, at its exit, can be older than the last that were read.
  virtual void OnAccount(const thread_record& /*account*/) {}
};

class WaitReader final : private PerfSink {
 public:
  // Acquires everything or nothing, and fills in the grant. Keeps references to its arguments.
  static StatusOr<std::unique_ptr<WaitReader>> Open(const SourceContext& context,
                                                    const WaitRequest& request, WaitSink& sink,
                                                    StackRowWriter& writer);

  Status Start();
  // Call Read first, or the waits that are open are left out.
  Status Pause();
  void Stop(v1::Totals& totals);
  bool is_recording() const { return programs_->is_recording(); }
  void AddWakeups(std::vector<int>& fds) const;
  // Returns the time by which it wants to be called again.
  uint64_t Drain(uint64_t now_ns);
  // Passes on every account. With `open_waits`, also all records so far, and then the waits that
  // have not ended.
  Status Read(bool open_waits);
  // Waits until what has been passed on is in a batch.
  void SendGathered();
  // Only where waits are listed. A note gets its time when it is written, so it is sent at once.
  void SendNote(std::string_view code, std::string_view text);

  void Enqueue(SampleRow row);
  // The time of the last row, or a later one that no row will precede.
  uint64_t reached_ns() const { return reached_ns_; }
  uint64_t dropped() const { return worker_ != nullptr ? worker_->queue().dropped() : 0; }

 private:
  WaitReader(const SourceContext& context, const WaitRequest& request, WaitSink& sink)
      : PerfSink(context.builder), context_(context), request_(request), sink_(sink) {}

  Status StopRecording();
  Status OpenStacks(StackRowWriter& writer);
  // Returns whether it got there. With `force` it does, even if some mappings are not known yet.
  bool PassOnUntil(uint64_t time_ns, bool force);
  void CatchUp();
  void PassOn(std::string_view bytes, std::span<const uint64_t> capture);
  void PassOnOpen(std::span<const detailed_wait> waits);
  void ReportLosses();
  bool Withholds(uint32_t pid) const;
  SampleRow Stamped(SampleRow row) const;

  void OnSample(const PerfSample& sample) override;
  void OnChange(const TaskChange& change) override;
  void OnLoss(std::optional<uint64_t> count, uint64_t time_ns, uint32_t cpu) override;
  void OnNote(std::string_view code, std::string_view text) override;

  const SourceContext context_;
  const WaitRequest request_;
  WaitSink& sink_;
  std::unique_ptr<WaitPrograms> programs_;
  std::unique_ptr<RecordRing> ring_;
  RingWakeup wakeup_;
  // Only if it lists waits. The worker comes after the clock, since its queue holds mappings.
  std::unique_ptr<PerfReader> clock_;
  std::unique_ptr<StackWorker> worker_;
  std::optional<WaitJoiner> joiner_;
  WaitSamples samples_;

  // The threads that have been heard of since the last reading but one, and since the last.
  absl::flat_hash_set<uint64_t> known_before_, known_;
  uint64_t reached_ns_ = 0;
  uint64_t clock_due_ns_ = kNever;
  uint64_t reported_lost_ = 0;
  uint64_t reported_untracked_ = 0;
};

}  // namespace tracerd::inline kernel_waits
