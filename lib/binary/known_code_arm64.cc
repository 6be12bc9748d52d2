#include <elf.h>

#include "lib/binary/bytes.h"
#include "lib/binary/control_flow.h"
#include "lib/binary/known_code.h"

namespace tracerd::inline binary {
namespace {

constexpr int32_t kPltBytesPushed = 16;

bool CallsOrMovesStack(uint32_t word) {
  static constexpr std::pair<uint32_t, uint32_t> kMasksAndValues[] = {
      {0xfc000000, 0x94000000},  // bl
      {0xfeff0000, 0xd63f0000},  // blr, with or without authentication
      {0x3f80001f, 0x1100001f},  // add or sub sp, REGISTER, #NUMBER
      {0x3fe0001f, 0x0b20001f},  // add or sub sp, REGISTER, REGISTER
      {0x3a8003e0, 0x288003e0},  // ldp or stp that writes sp back
      {0x3b2007e0, 0x380007e0},  // ldr or str that does
  };
  return std::ranges::any_of(
      kMasksAndValues, [word](const auto& form) { return (word & form.first) == form.second; });
}

// Recognises the wrong CFI of glibc's lazy binding: no correct rule has the return address above
// the frame address.
bool IsOfLazyBinding(const UnwindRule& rule) {
  return rule.kind == UnwindRule::kCall &&
         rule.return_address == RuleValue::At(RuleValue::kFrameAddress, 8);
}

UnwindRule WithPltWords(UnwindRule rule) {
  const auto shift = [](int32_t& offset, int32_t by) {
    offset = static_cast<int32_t>(int64_t{offset} + by);
  };
  shift(rule.frame_address.offset, kPltBytesPushed);
  // The last instruction runs with both words popped.
  if (rule.frame_address == RuleValue::Of(kArm64.stack_pointer, 0)) return RuleAtEntry(kArm64);
  shift(rule.return_address.offset, -kPltBytesPushed);
  for (SavedRegister& saved : rule.saved) {
    if (saved.value.base == RuleValue::kFrameAddress) {
      shift(saved.value.offset, -kPltBytesPushed);
    }
  }
  return rule;
}

}  // namespace

// Only the PLT's header pushes, and at most four instructions before it leaves.
UnwindRule PltRuleArm64(const ElfFile& file, uint64_t address) {
  constexpr uint32_t kPush = 0xa9bf7bf0;   // stp x16, x30, [sp, #-16]!
  constexpr uint32_t kLeave = 0xd61f0220;  // br x17
  UnwindRule rule = RuleAtEntry(kArm64);
  for (uint64_t back = 4; back <= 16; back += 4) {
    const auto earlier = LoadAt<uint32_t>(file.BytesAt(address - back, 4), 0);
    if (earlier == kPush) rule.frame_address.offset = kPltBytesPushed;
    if (earlier == kPush || earlier == kLeave) break;
  }
  return rule;
}

UnwindRule LeafRule(const ElfFile& file, uint64_t start, uint64_t size) {
  constexpr uint64_t kLargestLeaf = 4096;
  if (file.machine() != EM_AARCH64 || size > kLargestLeaf) return {};
  const std::string_view code = file.BytesAt(start, size);
  bool returns = false;
  for (const FlowInstruction& instruction : DecodeFlowArm64(code, start)) {
    if (CallsOrMovesStack(LoadAt<uint32_t>(code, instruction.address - start))) return {};
    returns = returns || instruction.flow == FlowInstruction::kReturns;
  }
  return returns ? RuleAtEntry(kArm64) : UnwindRule();
}

UnwindRule CorrectedRule(const ElfFile& file, uint64_t address,
                         absl::FunctionRef<UnwindRule(uint64_t address)> described) {
  if (file.machine() != EM_AARCH64) return described(address);
  // The description starts only after the `bti c`, or the `nop` in its place.
  const auto here = DecodeFlowArm64(file.BytesAt(address, 4), address);
  if (!here.empty() && here[0].inert) {
    UnwindRule next = described(address + 4);
    if (IsOfLazyBinding(next)) return WithPltWords(std::move(next));
  }
  UnwindRule rule = described(address);
  if (IsOfLazyBinding(rule)) return WithPltWords(std::move(rule));
  return rule;
}

UnwindRule SignalTrampolineRuleArm64(const ElfFile& file, uint64_t address) {
  if (file.machine() != EM_AARCH64) return {};
  // mov x8, #__NR_rt_sigreturn; svc #0
  constexpr uint64_t kTrampoline = 0xd4000001'd2801168;
  const auto starts_at = [&file](uint64_t start) {
    return LoadAt<uint64_t>(file.BytesAt(start, 8), 0) == kTrampoline;
  };
  // An odd address is a return address less one.
  const bool found =
      address % 4 != 0 ? starts_at(address + 1) : starts_at(address) || starts_at(address - 4);
  if (!found) return {};

  // The stack holds a siginfo, then a ucontext, whose mcontext has a fault address and then
  // x0 to x30, sp and pc.
  constexpr int32_t kFirstRegister = 128 + 176 + 8;
  const auto slot = [](uint8_t number) {
    return RuleValue::At(kArm64.stack_pointer, kFirstRegister + 8 * number);
  };
  UnwindRule rule{.kind = UnwindRule::kSignal,
                  .frame_address = slot(kArm64.stack_pointer),
                  .return_address = slot(kArm64.program_counter)};
  for (uint8_t number = 0; number <= kArm64.link_register; ++number) {
    rule.saved.push_back({number, slot(number)});
  }
  return rule;
}

}  // namespace tracerd::inline binary
