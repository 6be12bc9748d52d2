// Turns the events that perf recorded into rows. Events with user stacks go through a StackWorker,
// and so must everything else that the source writes; others are written at once.
#pragma once

#include "daemon/kernel/events/event_decoder.h"
#include "daemon/stacks/stack_worker.h"

namespace tracerd::sources::events {

// Each event takes this much of its ring, so it is less than a profile's.
inline constexpr StackOptions kUserStacks = {.stack_bytes = 16 << 10, .kernel = false};

class EventWriter final : private StackRowWriter {
 public:
  EventWriter(const SourceContext& context, const DecoderOptions& options)
      : context_(context),
        has_kernel_stacks_(options.stack),
        has_user_stacks_(options.user_stack),
        decoder_(context.builder, options) {}

  // For adding the events' formats, before Start.
  EventDecoder& decoder() { return decoder_; }
  // Only user stacks need `reader`; `hook` is as for StackWorker::Follow.
  Status Start(PerfReader* reader, std::shared_ptr<SampleHook> hook);

  // `tasks` is needed only for user stacks.
  void Add(EventDecoder::PlanId plan, const PerfSample& sample, const Task& task, TaskTable* tasks);
  void AddLoss(std::string_view stage, std::optional<uint64_t> count, uint64_t time_ns,
               std::optional<uint32_t> cpu = std::nullopt);
  void AddNote(std::string_view code, std::string_view text);
  void OnChange(const TaskChange& change, TaskTable& tasks) {
    if (worker_ != nullptr) worker_->OnChange(change, tasks);
  }
  // Returns the time by which it wants the next drain.
  uint64_t Flush(uint64_t now_ns, uint64_t watermark_ns);
  void CatchUp(uint64_t watermark_ns) {
    if (worker_ != nullptr) worker_->CatchUp(watermark_ns);
  }
  // Afterwards every event is a row, and the caller may use the builder.
  void Finish(uint64_t watermark_ns, v1::Totals& totals);

 private:
  void WriteRow(const SampleRow& row, uint32_t stack, v1::Stack::End end) override;
  void Decode(EventDecoder::PlanId plan, const PerfSample& sample, const Task& task,
              uint32_t user_stack);

  const SourceContext context_;
  const bool has_kernel_stacks_;
  const bool has_user_stacks_;
  EventDecoder decoder_;
  std::unique_ptr<StackWorker> worker_;
};

}  // namespace tracerd::sources::events
