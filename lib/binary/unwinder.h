// Walks a copy of a stack. It stops between frames, so its user can fetch rules for many at once:
//
//   do Record(unwinder.address()); while (unwinder.Step(RuleFor(unwinder.address())) == kMoved);
#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "lib/binary/architecture.h"
#include "lib/binary/unwind_rule.h"

namespace tracerd::inline binary {

enum class UnwindStep { kMoved, kOutermost, kCopyExhausted, kNoRule, kBadFrame };

class Unwinder {
 public:
  // `thread` must have an architecture. `stack` is the bytes from its stack pointer up, and
  // `red_zone` the words that end there.
  Unwinder(const ThreadState& thread, std::string_view stack,
           std::span<const uint64_t> red_zone = {});

  // An address inside the frame's current instruction: for a caller, the return address less one.
  uint64_t address() const { return address_; }
  // The frame was interrupted at an arbitrary instruction, instead of being in a call.
  bool interrupted() const { return interrupted_; }
  // To set a uretprobe, x86's kernel copies the address of a page over the leaf's return address,
  // low byte first, and a sample can interrupt that. Whether this return address looks half copied.
  bool may_be_torn() const { return !interrupted_ && (address_ + 1) % 256 == 0; }
  uint64_t stack_pointer() const { return registers_.get(architecture_->stack_pointer); }
  std::optional<uint64_t> frame_pointer() const {
    const uint8_t number = architecture_->frame_pointer;
    return registers_.has(number) ? std::optional(registers_.get(number)) : std::nullopt;
  }
  bool is_in_copy() const { return stack_pointer() - stack_start_ <= stack_.size(); }
  const Registers& registers() const { return registers_; }
  // The word at this address of the stack, if it is in the copy.
  std::optional<uint64_t> Peek(uint64_t address) const {
    uint64_t value = 0;
    return Load(address, value) == Outcome::kOk ? std::optional(value) : std::nullopt;
  }
  // Replaces the return address that the last step found, such as a uretprobe's trampoline.
  void ReplaceReturnAddress(uint64_t address) { MoveTo(address, stack_pointer(), false); }

  UnwindStep Step(const UnwindRule& rule);
  // For code that has no rule, such as a JIT's.
  UnwindStep StepByFramePointer();
  // For a frame that a runtime has unwound itself.
  void MoveToCaller(uint64_t return_address, uint64_t stack_pointer, uint64_t frame_pointer);
  bool came_by_frame_pointer() const { return came_by_frame_pointer_; }
  // The frame-pointer chain has ended in 0. That is the stack's root only in code that always keeps
  // frame pointers.
  bool at_end_of_chain() const {
    return came_by_frame_pointer_ && registers_.get(architecture_->frame_pointer) == 0;
  }

 private:
  enum class Outcome { kOk, kUnknownRegister, kBelowCopy, kBeyondCopy };

  Outcome Load(uint64_t address, uint64_t& value) const;
  Outcome LoadForRule(uint64_t address, uint64_t& value) const;
  Outcome Evaluate(const RuleValue& rule, uint64_t frame_address, uint64_t& value) const;
  Outcome FindFrameAddress(const UnwindRule& rule, uint64_t& frame_address) const;
  void RestoreRegisters(const UnwindRule& rule, uint64_t frame_address);
  void MoveTo(uint64_t program_counter, uint64_t stack_pointer, bool interrupted);

  const Architecture* architecture_;
  Registers registers_;
  std::string_view stack_;
  std::span<const uint64_t> red_zone_;
  uint64_t stack_start_;
  uint64_t address_;
  bool interrupted_ = true;
  bool came_by_frame_pointer_ = false;
};

}  // namespace tracerd::inline binary
