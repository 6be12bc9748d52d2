#include "daemon/kernel/waits/wait_samples.h"

#include <cstring>

#include "daemon/kernel/syscalls/saved_registers.h"

namespace tracerd::inline kernel_waits {
namespace {

// The program, its helpers and its callers are all within this many frames of the leaf.
constexpr size_t kMaxTracerFrames = 12;

std::span<const uint64_t> AsWords(std::span<const __u64> words, size_t count) {
  return {reinterpret_cast<const uint64_t*>(words.data()), std::min(count, words.size())};
}

SampleRow RowOf(const wait_task& task, uint32_t cpu) {
  return {.sample = {.cpu = cpu,
                     .pid = static_cast<pid_t>(task.pid),
                     .tid = static_cast<pid_t>(task.tid)},
          .comm = CommOf(task)};
}

}  // namespace

std::string CommOf(const wait_task& task) {
  return {task.comm, strnlen(task.comm, sizeof(task.comm))};
}

void WaitSamples::SetRegisters(std::span<const __u64> saved, PerfSample& sample) {
  sample.in_kernel = true;
  program_counter_ = saved[kSavedProgramCounter];
  if (program_counter_ == 0) return;
  SetSavedRegisters(AsWords(saved, saved.size()), /*is_32_bit=*/false, registers_, sample);
  sample.user_chain = {&program_counter_, 1};
}

std::span<const uint64_t> WaitSamples::WithoutTracer(std::span<const uint64_t> chain) {
  for (size_t frames = std::min(chain.size(), kMaxTracerFrames); frames > 0; --frames) {
    const auto [known, is_new] = calls_program_.try_emplace(chain[frames - 1], false);
    if (is_new) {
      const std::optional<KernelSymbol> symbol = kernel_.Find(known->first - 1);
      const std::string_view name = symbol ? symbol->name : "";
      known->second = name.starts_with("bpf_trace_run") || name.starts_with("__bpf_trace_") ||
                      name.starts_with("__traceiter_");
    }
    if (known->second) return chain.subspan(frames);
  }
  return chain;
}

SampleRow WaitSamples::OfStack(const StackView& stack) {
  const stack_record& record = *stack.record;
  SampleRow row = RowOf(record.task, record.cpu);
  PerfSample& sample = row.sample;
  SetRegisters(record.registers, sample);
  sample.kernel_chain = WithoutTracer(AsWords(record.kernel_chain, record.kernel_frames));
  if (record.user_frames != 0) sample.user_chain = AsWords(record.user_chain, record.user_frames);
  if (!sample.kernel_chain.empty()) sample.ip = sample.kernel_chain.front();
  sample.user_stack = stack.bytes;
  sample.capture = stack.capture;
  row.quirks.shed = stack.is_shed;
  return row;
}

SampleRow WaitSamples::OfWait(const detailed_wait& wait, const StackView* stack) {
  SampleRow row = stack != nullptr ? OfStack(*stack) : RowOf(wait.wait.task, wait.wait.cpu);
  PerfSample& sample = row.sample;
  row.comm = CommOf(wait.wait.task);
  sample.period = wait.wait.weight_ns;
  if (wait.wait.state <= STATE_THROTTLED || wait.wait.reason == REASON_BIRTH) return row;
  if (stack == nullptr) {
    SetRegisters(wait.registers, sample);
    row.quirks.shed = !sample.user_registers.empty();
  }
  const bool has_its_chain = stack != nullptr && stack->record->time_ns <= wait.wait.start_ns;
  if (!has_its_chain || sample.kernel_chain.empty()) {
    sample.kernel_chain = WithoutTracer(AsWords(wait.kernel_chain, wait.kernel_frames));
    sample.ip = sample.kernel_chain.empty() ? 0 : sample.kernel_chain.front();
  }
  return row;
}

}  // namespace tracerd::inline kernel_waits
