#include "daemon/sources/events/event_writer.h"

namespace tracerd::sources::events {

Status EventWriter::Start(PerfReader* reader, std::shared_ptr<SampleHook> hook) {
  decoder_.Prepare();
  if (has_user_stacks_) {
    ASSIGN_OR_RETURN(worker_, StackWorker::Create(context_, kUserStacks, *this));
    worker_->Follow(context_, *reader, std::move(hook));
  }
  return OkStatus();
}

void EventWriter::Add(EventDecoder::PlanId plan, const PerfSample& sample, const Task& task,
                      TaskTable* tasks) {
  if (worker_ != nullptr) {
    SampleRow row{sample, task.comm()};
    // The queue carries the plan in the place of the event's index, which has served its purpose.
    row.sample.event = plan;
    row.sample.pid = task.pid();
    return worker_->queue().AddWithMappings(std::move(row), *tasks);
  }
  if (sample.late) context_.builder.CountLateRow();
  Decode(plan, sample, task, 0);
  context_.builder.FlushIfFull();
}

void EventWriter::WriteRow(const SampleRow& row, uint32_t stack, v1::Stack::End /*end*/) {
  const bool is_kernel_thread = row.sample.user_abi == PERF_SAMPLE_REGS_ABI_NONE;
  Decode(row.sample.event, row.sample, Task(row.sample.pid, row.comm),
         is_kernel_thread ? 0 : stack);
}

void EventWriter::Decode(EventDecoder::PlanId plan, const PerfSample& sample, const Task& task,
                         uint32_t user_stack) {
  EventContext event{sample.time_ns, sample.cpu, static_cast<uint32_t>(sample.tid), task};
  event.user_stack = user_stack;
  if (has_kernel_stacks_) {
    event.stack = decoder_.AddKernelStack(reinterpret_cast<const char*>(sample.kernel_chain.data()),
                                          sample.kernel_chain.size());
  }
  decoder_.Decode(plan, event, sample.raw);
}

void EventWriter::AddLoss(std::string_view stage, std::optional<uint64_t> count, uint64_t time_ns,
                          std::optional<uint32_t> cpu) {
  worker_ != nullptr ? worker_->queue().AddLoss(stage, count, time_ns, cpu)
                     : context_.builder.AddLoss(stage, count, time_ns, cpu);
}

void EventWriter::AddNote(std::string_view code, std::string_view text) {
  worker_ != nullptr ? worker_->queue().AddNote(code, text) : context_.builder.AddNote(code, text);
}

uint64_t EventWriter::Flush(uint64_t now_ns, uint64_t watermark_ns) {
  if (worker_ != nullptr) return worker_->SendIfDue(now_ns, watermark_ns);
  context_.builder.Flush(watermark_ns);
  return kNever;
}

void EventWriter::Finish(uint64_t watermark_ns, v1::Totals& totals) {
  if (worker_ == nullptr) return;
  worker_->Finish(watermark_ns);
  worker_->AddTotals(totals);
}

}  // namespace tracerd::sources::events
