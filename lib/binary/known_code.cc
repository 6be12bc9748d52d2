#include "lib/binary/known_code.h"

#include <elf.h>

#include "lib/binary/bytes.h"

namespace tracerd {
namespace {

// What lazy binding has pushed once the first `run` bytes of a stub have run.
int X86WordsPushed(std::string_view stub, size_t run) {
  struct Instruction {
    std::string_view opcode;
    size_t size;
    int pushes;
  };
  static constexpr Instruction kInstructions[] = {
      {"\xf3\x0f\x1e", 4, 0},  // endbr
      {"\xff\x25", 6, 0},      // jmp *slot
      {"\x41\xbb", 6, 0},      // mov $index, %r11d
      {"\x68", 5, 1},          // push $index
      {"\x41\x53", 2, 1},      // push %r11
      {"\xff\x35", 6, 1},      // push slot
  };
  // A header that starts with its own push is entered with the stub's index pushed already.
  int words = stub.starts_with("\xff\x35") ? 1 : 0;
  for (size_t at = 0; at < std::min(run, stub.size());) {
    const auto* known = std::ranges::find_if(kInstructions, [&](const Instruction& instruction) {
      return stub.substr(at).starts_with(instruction.opcode);
    });
    if (known == std::end(kInstructions) || at + known->size > run) break;
    at += known->size;
    words += known->pushes;
  }
  return words;
}

UnwindRule X86RuleAfterPushes(int words) {
  UnwindRule rule = RuleAtEntry(kX86_64);
  rule.frame_address.offset += 8 * words;
  rule.return_address.offset += 8 * words;
  return rule;
}

constexpr int32_t kArm64PltBytesPushed = 16;

// Only the PLT's header pushes, and at most four instructions before it leaves.
UnwindRule Arm64PltRule(const ElfFile& file, uint64_t address) {
  constexpr uint32_t kPush = 0xa9bf7bf0;   // stp x16, x30, [sp, #-16]!
  constexpr uint32_t kLeave = 0xd61f0220;  // br x17
  UnwindRule rule = RuleAtEntry(kArm64);
  for (uint64_t back = 4; back <= 16; back += 4) {
    const auto earlier = LoadAt<uint32_t>(file.BytesAt(address - back, 4), 0);
    if (earlier == kPush) rule.frame_address.offset = kArm64PltBytesPushed;
    if (earlier == kPush || earlier == kLeave) break;
  }
  return rule;
}

bool Arm64CallsOrMovesStack(uint32_t word) {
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

}  // namespace

UnwindRule LeafRule(const ElfFile& file, uint64_t start, uint64_t size) {
  constexpr uint64_t kLargestLeaf = 4096;
  constexpr uint32_t kReturn = 0xd65f03c0;
  if (file.machine() != EM_AARCH64 || size > kLargestLeaf) return {};
  const std::string_view code = file.BytesAt(start, size);
  bool returns = false;
  for (size_t at = 0; at + 4 <= code.size(); at += 4) {
    const auto word = LoadAt<uint32_t>(code, at);
    if (Arm64CallsOrMovesStack(word)) return {};
    returns = returns || word == kReturn;
  }
  return returns ? RuleAtEntry(kArm64) : UnwindRule();
}

uint64_t PastLandingPad(const ElfFile& file, uint64_t address) {
  constexpr uint32_t kLandingPad = 0xd503245f;
  constexpr uint32_t kNop = 0xd503201f;
  if (file.machine() != EM_AARCH64 || address % 4 != 0) return address;
  const auto word = LoadAt<uint32_t>(file.BytesAt(address, 4), 0);
  return word == kLandingPad || word == kNop ? address + 4 : address;
}

UnwindRule WithPltWords(const ElfFile& file, UnwindRule rule) {
  // No true rule has the return address above the frame address, in the caller's frame.
  if (file.machine() != EM_AARCH64 || rule.kind != UnwindRule::kCall ||
      rule.return_address != RuleValue::At(RuleValue::kFrameAddress, 8)) {
    return rule;
  }
  const auto shift = [](int32_t& offset, int32_t by) {
    offset = static_cast<int32_t>(int64_t{offset} + by);
  };
  shift(rule.frame_address.offset, kArm64PltBytesPushed);
  // The last instruction runs with both words popped.
  if (rule.frame_address == RuleValue::Of(kArm64.stack_pointer, 0)) return RuleAtEntry(kArm64);
  shift(rule.return_address.offset, -kArm64PltBytesPushed);
  for (SavedRegister& saved : rule.saved) {
    if (saved.value.base == RuleValue::kFrameAddress) {
      shift(saved.value.offset, -kArm64PltBytesPushed);
    }
  }
  return rule;
}

UnwindRule PltRule(const ElfFile& file, const Architecture& architecture, uint64_t address) {
  constexpr size_t kStubSize = 16;
  if (architecture.machine == EM_AARCH64) return Arm64PltRule(file, address);
  if (architecture.machine != EM_X86_64) return RuleAtEntry(architecture);
  const size_t run = address % kStubSize;
  return X86RuleAfterPushes(X86WordsPushed(file.BytesAt(address - run, kStubSize), run));
}

UnwindRule CloneRule(const ElfFile& file, uint64_t address) {
  if (file.machine() != EM_X86_64) return {};
  for (const uint64_t back : {0, 2, 5, 7, 9}) {
    // syscall; test %rax, %rax; jl failed; jz child; ret
    const std::string_view code = file.BytesAt(address - back, 10);
    if (code.starts_with("\x0f\x05\x48\x85\xc0\x7c") && code.ends_with("\x74\x01\xc3")) {
      constexpr uint8_t kRax = 0;
      UnwindRule rule = RuleAtEntry(kX86_64);
      rule.outermost_if_zero = kRax;
      return rule;
    }
  }
  return {};
}

UnwindRule InitRule(const ElfFile& file, uint64_t address) {
  if (file.machine() != EM_X86_64) return {};
  for (const ElfSection* section : {file.FindSection(".init"), file.FindSection(".fini")}) {
    if (section == nullptr || !section->Holds(address)) continue;
    // sub $8, %rsp; then anything; then add $8, %rsp; ret
    const std::string_view code = file.SectionBytes(*section);
    const size_t opening = code.find("\x48\x83\xec\x08");
    if (opening == std::string_view::npos || !code.ends_with("\x48\x83\xc4\x08\xc3")) return {};
    const uint64_t at = address - section->address;
    return X86RuleAfterPushes(at >= opening + 4 && at < code.size() - 1 ? 1 : 0);
  }
  return {};
}

UnwindRule SignalTrampolineRule(const ElfFile& file, uint64_t address) {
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

}  // namespace tracerd
