// The output for calls in user code. If they have stacks, it hands everything to a stack worker.
#pragma once

#include "daemon/sources/latency/call_source.h"
#include "daemon/sources/latency/call_writer.h"
#include "daemon/stacks/stack_worker.h"

namespace tracerd::sources::latency {

class UserCallOutput final : public CallOutput, CallNamer, StackRowWriter {
 public:
  static constexpr StackOptions kStacks{.stack_bytes = 16384, .kernel = false};

  explicit UserCallOutput(CallSetup& setup)
      : setup_(setup), writer_(setup.context.builder, setup.request, setup.plan, *this) {}

  // Call it once, before the reader starts.
  Status Follow(PerfReader& reader);
  void OnChange(const TaskChange& change);
  // The time by which it wants the next Flush.
  uint64_t due_ns() const { return due_ns_; }
  // Waits for the worker. From then on, rows are written at once.
  void Finish(v1::Totals& totals);

  void WriteCall(const FinishedCall& call) override;
  void WriteTotals(CallTotals totals) override;
  void WriteLoss(std::string_view stage, std::optional<uint64_t> count, uint64_t time_ns,
                 std::optional<uint32_t> cpu) override;
  void WriteNote(std::string_view code, std::string_view text) override;
  void Flush(uint64_t watermark_ns) override;
  void FlushAndWait(uint64_t watermark_ns) override;

 private:
  uint32_t FunctionFrame(const PlannedFunction& function) override;
  uint32_t CallerFrame(const CallerSite& caller) override;
  void WriteRow(const SampleRow& row, uint32_t stack, v1::Stack::End end) override;

  CallSetup& setup_;
  CallWriter writer_;
  TaskTable* tasks_ = nullptr;
  // Only one of these two is made. The worker uses the members above, so it ends first.
  std::optional<SampleStacks> own_stacks_;
  std::unique_ptr<StackWorker> worker_;
  bool is_queueing_ = false;
  uint64_t watermark_ns_ = 0;
  uint64_t due_ns_ = kNever;
};

}  // namespace tracerd::sources::latency
