#include "daemon/sources/latency/user_call_output.h"

#include "lib/binary/bytes.h"

namespace tracerd::sources::latency {
namespace {

// What a queued sample carries in place of its record.
struct QueuedCall {
  uint32_t function;
  bool has_value;
  uint64_t value;
  uint64_t duration_ns;
  uint64_t return_address;
};

// A caller holds an address space with one mapping.
constexpr size_t kBytesPerCaller = 512;

}  // namespace

Status UserCallOutput::Follow(PerfReader& reader) {
  tasks_ = &reader.tasks();
  if (!setup_.request.stack) {
    own_stacks_.emplace(setup_.context.caller, kStacks);
    return OkStatus();
  }
  ASSIGN_OR_RETURN(worker_, StackWorker::Create(setup_.context, kStacks, *this));
  worker_->Follow(setup_.context, reader);
  is_queueing_ = true;
  return OkStatus();
}

void UserCallOutput::OnChange(const TaskChange& change) {
  if (is_queueing_) worker_->OnChange(change, *tasks_);
}

void UserCallOutput::Finish(v1::Totals& totals) {
  if (!std::exchange(is_queueing_, false)) return;
  worker_->Finish(watermark_ns_);
  worker_->AddTotals(totals);
}

void UserCallOutput::WriteCall(const FinishedCall& call) {
  if (!is_queueing_) return writer_.WriteCall(call);
  const QueuedCall queued{call.function, call.value.has_value(), call.value.value_or(0),
                          call.duration_ns, call.caller.return_address};
  SampleRow row{*call.sample, std::string(call.comm)};
  row.sample.raw = {reinterpret_cast<const char*>(&queued), sizeof(queued)};
  row.sample.late = call.late;
  worker_->queue().AddWithMappings(std::move(row), *tasks_);
}

void UserCallOutput::WriteRow(const SampleRow& row, uint32_t stack, v1::Stack::End /*end*/) {
  const auto queued = LoadAt<QueuedCall>(row.sample.raw, 0);
  writer_.WriteCall({.function = queued.function,
                     .time_ns = row.sample.time_ns,
                     .duration_ns = queued.duration_ns,
                     .value = queued.has_value ? std::optional(queued.value) : std::nullopt,
                     .cpu = row.sample.cpu,
                     .pid = static_cast<uint32_t>(row.sample.pid),
                     .tid = static_cast<uint32_t>(row.sample.tid),
                     .comm = row.comm,
                     .caller = {row.space, queued.return_address},
                     .stack = stack});
}

void UserCallOutput::WriteTotals(CallTotals totals) {
  if (!is_queueing_) return writer_.WriteTotals(std::move(totals));
  const size_t bytes =
      totals.cells.size() * sizeof(CallTotals::Cell) + totals.user_callers.size() * kBytesPerCaller;
  worker_->queue().AddWrite(bytes, [this, totals = std::move(totals)]() mutable {
    writer_.WriteTotals(std::move(totals));
  });
}

void UserCallOutput::WriteLoss(std::string_view stage, std::optional<uint64_t> count,
                               uint64_t time_ns, std::optional<uint32_t> cpu) {
  is_queueing_ ? worker_->queue().AddLoss(stage, count, time_ns, cpu)
               : writer_.WriteLoss(stage, count, time_ns, cpu);
}

void UserCallOutput::WriteNote(std::string_view code, std::string_view text) {
  is_queueing_ ? worker_->queue().AddNote(code, text) : writer_.WriteNote(code, text);
}

void UserCallOutput::Flush(uint64_t watermark_ns) {
  if (!is_queueing_) return writer_.Flush(watermark_ns);
  watermark_ns_ = watermark_ns;
  due_ns_ = worker_->SendIfDue(NowNs(), watermark_ns);
}

void UserCallOutput::FlushAndWait(uint64_t watermark_ns) {
  is_queueing_ ? worker_->CatchUp(watermark_ns) : writer_.Flush(watermark_ns);
}

uint32_t UserCallOutput::FunctionFrame(const PlannedFunction& function) {
  return setup_.symbolizer.AddFrame(
      setup_.context.builder, {setup_.plan.files[function.file].file().get(), function.address});
}

uint32_t UserCallOutput::CallerFrame(const CallerSite& caller) {
  const uint64_t address = (caller.return_address - 1) & HostArchitecture().address_mask;
  if (caller.space == nullptr || caller.space->Find(address) == nullptr) return 0;
  SampleStacks& stacks = own_stacks_ ? *own_stacks_ : worker_->stacks();
  return stacks.FrameOf(setup_.context.builder, *caller.space, address);
}

}  // namespace tracerd::sources::latency
