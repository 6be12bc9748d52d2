#include "daemon/kernel/waits/wait_joiner.h"

#include <algorithm>

#include "daemon/kernel/syscalls/saved_registers.h"

namespace tracerd::inline kernel_waits {
namespace {

constexpr size_t kShedStackBytes = 512;
// One system call can wait any number of times before it returns.
constexpr size_t kMaxPendingInThread = 256;
constexpr size_t kMaxPending = 8192;

bool IsAtSamePlace(const detailed_wait& wait, const stack_record& stack) {
  return wait.registers[kSavedStackPointer] == stack.registers[kSavedStackPointer] &&
         wait.registers[kSavedProgramCounter] == stack.registers[kSavedProgramCounter];
}

}  // namespace

void WaitJoiner::DropHeld(Thread& thread) {
  if (thread.before != nullptr) held_bytes_ -= std::exchange(thread.before, nullptr)->size();
}

void WaitJoiner::OnStackBefore(const StackView& stack) {
  Thread& thread = threads_[stack.record->serial];
  Release(thread, &stack);
  DropHeld(thread);
  const bool is_shed = held_bytes_ >= capacity_bytes_ && stack.bytes.size() > kShedStackBytes;
  thread.before = std::make_unique<HeldStack>(
      HeldStack{*stack.record,
                std::string(is_shed ? stack.bytes.substr(0, kShedStackBytes) : stack.bytes),
                {stack.capture.begin(), stack.capture.end()},
                is_shed});
  held_bytes_ += thread.before->size();
}

bool WaitJoiner::HasStackFor(const wait_record& wait) const {
  const auto thread = threads_.find(wait.serial);
  return thread != threads_.end() && thread->second.before != nullptr &&
         thread->second.before->record.time_ns == wait.start_ns;
}

void WaitJoiner::OnWait(const detailed_wait& wait) {
  Thread& thread = threads_[wait.wait.serial];
  if (HasStackFor(wait.wait) && wait.wait.state > STATE_THROTTLED) {
    const StackView stack = thread.before->view();
    Pass(thread, wait, &stack, /*open=*/false);
  } else if (wait.wait.awaits_stack || !thread.pending.empty()) {
    thread.pending.push_back(wait);
    ++pending_;
    if (thread.pending.size() >= kMaxPendingInThread || pending_ >= kMaxPending) {
      Release(thread, nullptr);
    }
  } else {
    Pass(thread, wait, nullptr, /*open=*/false);
  }
  DropHeld(thread);
}

void WaitJoiner::OnStackAfter(const StackView& stack) {
  const auto thread = threads_.find(stack.record->serial);
  if (thread != threads_.end()) Release(thread->second, &stack);
}

void WaitJoiner::OnOpenWait(const detailed_wait& wait, const StackView* read_now) {
  Thread& thread = threads_[wait.wait.serial];
  const bool has_earlier = HasStackFor(wait.wait);
  const StackView earlier = has_earlier ? thread.before->view() : StackView();
  const StackView* stack = has_earlier ? &earlier : read_now;
  Release(thread, stack);
  Pass(thread, wait, wait.wait.state > STATE_THROTTLED ? stack : nullptr, /*open=*/true);
}

void WaitJoiner::Release(Thread& thread, const StackView* stack) {
  pending_ -= thread.pending.size();
  for (const detailed_wait& wait : std::exchange(thread.pending, {})) {
    const bool fits = stack && wait.wait.awaits_stack && IsAtSamePlace(wait, *stack->record);
    Pass(thread, wait, fits ? stack : nullptr, /*open=*/false);
  }
}

// The start of a wait may have been passed on while it was open.
void WaitJoiner::Pass(Thread& thread, detailed_wait wait, const StackView* stack, bool open) {
  wait_record& head = wait.wait;
  if (head.start_ns < thread.passed_until_ns) {
    if (head.time_ns <= thread.passed_until_ns) return;
    head.start_ns = thread.passed_until_ns;
    head.weight_ns = head.time_ns - head.start_ns;
  }
  thread.passed_until_ns = head.time_ns;
  joined_(wait, stack, open);
}

void WaitJoiner::Forget(uint64_t serial) {
  auto node = threads_.extract(serial);
  if (node.empty()) return;
  Release(node.mapped(), nullptr);
  DropHeld(node.mapped());
}

void WaitJoiner::ForgetUnless(const std::function<bool(uint64_t)>& is_kept) {
  std::vector<uint64_t> gone;
  for (const auto& [serial, thread] : threads_) {
    if (!is_kept(serial)) gone.push_back(serial);
  }
  for (const uint64_t serial : gone) Forget(serial);
}

}  // namespace tracerd::inline kernel_waits
