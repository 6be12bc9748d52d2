#include "lib/binary/code_path.h"

#include <algorithm>

namespace tracerd::inline binary {
namespace {

constexpr size_t kMaxSlots = 64;
// Small enough that the difference of two offsets fits one.
constexpr int64_t kMaxOffset = 1 << 29;

bool IsKnown(const RuleValue& value) { return value.base != kNoRegister; }
bool IsPlain(const RuleValue& value) { return IsKnown(value) && !value.load; }

RuleValue Plus(RuleValue value, int64_t added) {
  int32_t& part = value.load ? value.addend : value.offset;
  if (!IsKnown(value) || std::abs(part + added) > kMaxOffset) return {};
  part = static_cast<int32_t>(part + added);
  return value;
}

bool Preserves(const Architecture& architecture, uint8_t number) {
  return number < kRegisterCount && (architecture.preserved_registers >> number & 1) != 0;
}

}  // namespace

CodePath::CodePath(const Architecture& architecture) : architecture_(&architecture) {
  for (uint8_t number = 0; number < architecture.program_counter; ++number) {
    registers_[number] = RuleValue::Of(number, 0);
  }
}

RuleValue CodePath::Load(const RuleValue& address) const {
  if (!IsPlain(address)) return {};
  const auto slot = std::ranges::find(slots_, address, &Slot::address);
  return slot != slots_.end() ? slot->value : RuleValue::At(address.base, address.offset);
}

void CodePath::Store(const RuleValue& address, const RuleValue& value) {
  if (!IsOnStack(address)) return;
  if (const auto slot = std::ranges::find(slots_, address, &Slot::address); slot != slots_.end()) {
    slot->value = value;
  } else if (slots_.size() < kMaxSlots) {
    slots_.push_back({address, value});
  }
}

void CodePath::Overwrite(uint64_t registers) {
  for (uint8_t number = 0; number < kRegisterCount; ++number) {
    if (registers >> number & 1) registers_[number] = {};
  }
}

bool CodePath::IsOnStack(const RuleValue& value) const {
  return IsPlain(value) && value.base == architecture_->stack_pointer;
}

void CodePath::Run(const StackEffect& effect) {
  for (const StackEffect::Move& move : effect.moves) {
    const RuleValue sum = Plus(registers_[move.base], move.offset);
    if (move.kind == StackEffect::Move::kStore) {
      Store(sum, move.number != kNoRegister ? registers_[move.number] : RuleValue());
    } else {
      registers_[move.number] = move.kind == StackEffect::Move::kLoad ? Load(sum) : sum;
    }
  }
  Overwrite(effect.overwritten);
  const bool pops = effect.moves.size() > 1 && effect.moves[0].kind == StackEffect::Move::kLoad &&
                    Preserves(*architecture_, effect.moves[0].number) &&
                    effect.moves.back().number == architecture_->stack_pointer;
  is_in_epilogue_ = pops || (is_in_epilogue_ && effect.flow == StackEffect::kContinues);
  is_doubtful_ = is_doubtful_ || (just_called_ && effect.flow == StackEffect::kPads);
  has_called_kernel_ = has_called_kernel_ || effect.flow == StackEffect::kCallsKernel;
  if (effect.flow != StackEffect::kPads) just_called_ = effect.flow == StackEffect::kCalls;
  if (effect.flow != StackEffect::kCalls) return;

  const RuleValue& stack = registers_[architecture_->stack_pointer];
  if (!has_called_ || stack.offset > shallowest_call_.offset) shallowest_call_ = stack;
  has_called_ = true;
  Overwrite(~(architecture_->preserved_registers | uint64_t{1} << architecture_->stack_pointer));
}

UnwindRule CodePath::RuleAtStart() const {
  const RuleValue& frame = registers_[architecture_->stack_pointer];
  const RuleValue& returns = registers_[architecture_->program_counter];
  // A stack pointer from anywhere else belongs to another stack.
  if (!IsPlain(frame) || !(IsOnStack(frame) || Preserves(*architecture_, frame.base))) return {};
  if (!IsKnown(returns) || (IsOnStack(frame) && frame.offset < 0)) return {};
  // A call made without a frame suggests that the call never returns, and that the path has run on
  // into the next function.
  if (has_called_ && returns == RuleValue::At(shallowest_call_.base, shallowest_call_.offset) &&
      architecture_->link_register == kNoRegister) {
    return {};
  }
  UnwindRule rule{.kind = UnwindRule::kCall, .frame_address = frame, .return_address = returns};
  for (uint8_t number = 0; number < kRegisterCount; ++number) {
    RuleValue value = registers_[number];
    if (!Preserves(*architecture_, number) || value == RuleValue::Of(number, 0)) continue;
    if (value.load && value.base == frame.base) {
      value.base = RuleValue::kFrameAddress;
      value.offset -= frame.offset;
    }
    rule.saved.push_back({number, value});
  }
  return rule;
}

uint8_t CodePath::Anchor() const {
  // With a frame record, the stack pointer may move by other amounts on other paths.
  const uint8_t frame_pointer = architecture_->frame_pointer;
  if (IsOnStack(registers_[frame_pointer]) &&
      Load(registers_[frame_pointer]) == RuleValue::Of(frame_pointer, 0)) {
    return frame_pointer;
  }
  if (IsOnStack(registers_[architecture_->stack_pointer])) return architecture_->stack_pointer;
  for (uint8_t number = 0; number < kRegisterCount; ++number) {
    if (Preserves(*architecture_, number) && IsOnStack(registers_[number])) return number;
  }
  return kNoRegister;
}

RuleValue CodePath::RegisterWith(const RuleValue& value) const {
  const auto* const found = std::ranges::find(registers_, value);
  return found != registers_.end() ? RuleValue::Of(found - registers_.begin(), 0) : RuleValue();
}

RuleValue CodePath::PlaceOf(uint8_t number, int32_t entry_frame_offset) const {
  const RuleValue value = RuleValue::Of(number, 0);
  if (registers_[number] == value) return value;
  const auto slot = std::ranges::find(slots_, value, &Slot::value);
  if (slot == slots_.end()) return RegisterWith(value);
  return RuleValue::At(RuleValue::kFrameAddress, slot->address.offset - entry_frame_offset);
}

UnwindRule CodePath::RuleAtEnd() const {
  const uint8_t anchor = Anchor();
  if (anchor == kNoRegister) return {};
  UnwindRule rule = RuleAtEntry(*architecture_);
  const int32_t entry_frame_offset = rule.frame_address.offset;
  const bool is_above_entry = registers_[anchor].offset > 0;
  rule.frame_address = RuleValue::Of(anchor, entry_frame_offset - registers_[anchor].offset);
  if (architecture_->link_register != kNoRegister) {
    rule.return_address = PlaceOf(architecture_->link_register, entry_frame_offset);
  } else if (is_above_entry) {
    rule.return_address = RegisterWith(rule.return_address);
  } else {
    rule.return_address = RuleValue::At(anchor, -registers_[anchor].offset);
  }
  if (!IsKnown(rule.return_address)) {
    // Code that pops what it never pushed, after a system call, and ends in a call, starts a thread
    // on the stack that clone gave it.
    const bool starts_thread = is_above_entry && has_called_kernel_ && just_called_;
    return {.kind = starts_thread ? UnwindRule::kOutermost : UnwindRule::kUnknown};
  }
  for (uint8_t number = 0; number < kRegisterCount; ++number) {
    if (!Preserves(*architecture_, number)) continue;
    const RuleValue place = PlaceOf(number, entry_frame_offset);
    if (place != RuleValue::Of(number, 0)) rule.saved.push_back({number, place});
  }
  return rule;
}

}  // namespace tracerd::inline binary
