#include "lib/binary/unwinder.h"

#include "lib/base/units.h"
#include "lib/binary/bytes.h"

namespace tracerd::inline binary {
namespace {

// A frame pointer further than this above the stack pointer is some other value.
constexpr uint64_t kLargestFrame = 8 * kMiB;

}  // namespace

UnwindRule RuleAtEntry(const Architecture& architecture) {
  const uint8_t stack_pointer = architecture.stack_pointer;
  if (architecture.link_register != kNoRegister) {
    return {.kind = UnwindRule::kCall,
            .frame_address = RuleValue::Of(stack_pointer, 0),
            .return_address = RuleValue::Of(architecture.link_register, 0)};
  }
  return {.kind = UnwindRule::kCall,
          .frame_address = RuleValue::Of(stack_pointer, architecture.word_size),
          .return_address = RuleValue::At(stack_pointer, 0)};
}

Unwinder::Unwinder(const ThreadState& thread, std::string_view stack,
                   std::span<const uint64_t> red_zone)
    : architecture_(thread.architecture),
      registers_(thread.registers),
      stack_(stack),
      red_zone_(red_zone),
      stack_start_(registers_.get(architecture_->stack_pointer)),
      address_(registers_.get(architecture_->program_counter)) {}

Unwinder::Outcome Unwinder::Load(uint64_t address, uint64_t& value) const {
  if (address < stack_start_) return Outcome::kBelowCopy;
  const uint64_t offset = address - stack_start_;
  if (offset >= stack_.size() || stack_.size() - offset < architecture_->word_size) {
    return Outcome::kBeyondCopy;
  }
  value = architecture_->word_size == 8 ? LoadAt<uint64_t>(stack_, offset)
                                        : LoadAt<uint32_t>(stack_, offset);
  return Outcome::kOk;
}

// Below the stack pointer, only what a rule points at means anything. The rest is left from earlier
// calls.
Unwinder::Outcome Unwinder::LoadForRule(uint64_t address, uint64_t& value) const {
  const Outcome outcome = Load(address, value);
  const uint64_t depth = stack_start_ - address;
  if (outcome != Outcome::kBelowCopy || !interrupted_ || architecture_->word_size != 8 ||
      depth % 8 != 0 || depth / 8 > red_zone_.size()) {
    return outcome;
  }
  value = red_zone_[red_zone_.size() - depth / 8];
  return Outcome::kOk;
}

Unwinder::Outcome Unwinder::Evaluate(const RuleValue& rule, uint64_t frame_address,
                                     uint64_t& value) const {
  const bool from_frame = rule.base == RuleValue::kFrameAddress;
  if (!from_frame && !registers_.has(rule.base)) return Outcome::kUnknownRegister;
  value = (from_frame ? frame_address : registers_.get(rule.base)) + rule.offset;
  if (!rule.load) return Outcome::kOk;
  const Outcome outcome = LoadForRule(value, value);
  value += rule.addend;
  return outcome;
}

Unwinder::Outcome Unwinder::FindFrameAddress(const UnwindRule& rule,
                                             uint64_t& frame_address) const {
  // On arm64 a frame record may be anywhere in its frame, so following one leaves the stack
  // pointer unknown. The rule says how far this frame's own record is from the frame address.
  const uint8_t frame_pointer = architecture_->frame_pointer;
  if (came_by_frame_pointer_ && architecture_->link_register != kNoRegister) {
    for (const SavedRegister& saved : rule.saved) {
      if (saved.number == frame_pointer && saved.value.base == RuleValue::kFrameAddress) {
        frame_address = registers_.get(frame_pointer) - saved.value.offset;
        return Outcome::kOk;
      }
    }
  }
  return Evaluate(rule.frame_address, 0, frame_address);
}

UnwindStep Unwinder::Step(const UnwindRule& rule) {
  if (rule.kind == UnwindRule::kOutermost) return UnwindStep::kOutermost;
  if (rule.kind == UnwindRule::kUnknown) return UnwindStep::kNoRule;
  if (registers_.has(rule.outermost_if_zero) && registers_.get(rule.outermost_if_zero) == 0) {
    return UnwindStep::kOutermost;
  }
  uint64_t frame_address = 0;
  uint64_t return_address = 0;
  Outcome outcome = FindFrameAddress(rule, frame_address);
  if (outcome == Outcome::kOk)
    outcome = Evaluate(rule.return_address, frame_address, return_address);
  if (outcome == Outcome::kBeyondCopy) return UnwindStep::kCopyExhausted;
  if (outcome != Outcome::kOk) return UnwindStep::kBadFrame;

  // A handler may run on another stack, and only an interrupted frame may have taken no room.
  const bool is_signal = rule.kind == UnwindRule::kSignal;
  if (!is_signal &&
      (interrupted_ ? frame_address < stack_pointer() : frame_address <= stack_pointer())) {
    return UnwindStep::kBadFrame;
  }
  // Runtimes that build their own stacks end them with a return address of 0. In a leaf it means
  // that the rule is wrong.
  if (return_address == 0) return interrupted_ ? UnwindStep::kBadFrame : UnwindStep::kOutermost;

  RestoreRegisters(rule, frame_address);
  MoveTo(return_address, frame_address, is_signal);
  came_by_frame_pointer_ = false;
  return UnwindStep::kMoved;
}

void Unwinder::RestoreRegisters(const UnwindRule& rule, uint64_t frame_address) {
  // Every value comes from the registers as they were, so none is set before all are found.
  const size_t count = std::min<size_t>(rule.saved.size(), kRegisterCount);
  uint64_t values[kRegisterCount];
  Outcome outcomes[kRegisterCount];
  bool popped[kRegisterCount];
  for (size_t i = 0; i < count; ++i) {
    const SavedRegister& saved = rule.saved[i];
    outcomes[i] = Evaluate(saved.value, frame_address, values[i]);
    // Compilers leave a rule in force after the epilogue has restored its register. The slot is
    // then below the stack pointer; or, for "saved where it points", outside this frame.
    popped[i] = outcomes[i] == Outcome::kBelowCopy ||
                (saved.value == RuleValue::At(saved.number, 0) && registers_.has(saved.number) &&
                 registers_.get(saved.number) >= frame_address);
  }
  registers_.KeepOnly(architecture_->preserved_registers);
  for (size_t i = 0; i < count; ++i) {
    const uint8_t number = rule.saved[i].number;
    if (number >= kRegisterCount || popped[i]) continue;
    if (outcomes[i] == Outcome::kOk) {
      registers_.Set(number, values[i]);
    } else {
      registers_.Forget(number);
    }
  }
}

UnwindStep Unwinder::StepByFramePointer() {
  const uint8_t word = architecture_->word_size;
  if (!registers_.has(architecture_->frame_pointer)) return UnwindStep::kNoRule;
  const uint64_t record = registers_.get(architecture_->frame_pointer);
  if (record % word != 0 || record - stack_pointer() > kLargestFrame) return UnwindStep::kNoRule;
  uint64_t next_record = 0;
  uint64_t return_address = 0;
  if (Load(record, next_record) != Outcome::kOk ||
      Load(record + word, return_address) != Outcome::kOk) {
    return UnwindStep::kCopyExhausted;
  }
  if (return_address == 0) return UnwindStep::kNoRule;
  registers_.KeepOnly(0);
  registers_.Set(architecture_->frame_pointer, next_record);
  MoveTo(return_address, record + 2 * word, /*interrupted=*/false);
  came_by_frame_pointer_ = true;
  return UnwindStep::kMoved;
}

void Unwinder::MoveToCaller(uint64_t return_address, uint64_t stack_pointer,
                            uint64_t frame_pointer) {
  registers_.KeepOnly(0);
  registers_.Set(architecture_->frame_pointer, frame_pointer);
  MoveTo(return_address, stack_pointer, /*interrupted=*/false);
  came_by_frame_pointer_ = false;
}

void Unwinder::MoveTo(uint64_t program_counter, uint64_t stack_pointer, bool interrupted) {
  program_counter &= architecture_->address_mask;
  registers_.Set(architecture_->program_counter, program_counter);
  registers_.Set(architecture_->stack_pointer, stack_pointer);
  interrupted_ = interrupted;
  // A call that never returns may be its function's last instruction.
  address_ = interrupted ? program_counter : program_counter - 1;
}

}  // namespace tracerd::inline binary
