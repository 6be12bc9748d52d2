#include <elf.h>

#include "lib/binary/known_code.h"
#include "lib/binary/stack_effect.h"

namespace tracerd::inline binary {
namespace {

// What lazy binding has pushed once the first `run` bytes of a stub have run.
int WordsPushed(std::string_view stub, size_t run) {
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

bool IsPadding(const ElfFile& file, uint64_t address) {
  const StackEffect::Flow flow = StackEffectX86_64(file.BytesAt(address, 15), address).flow;
  return flow == StackEffect::kPads || flow == StackEffect::kStops;
}

UnwindRule RuleAfterPushes(int words) {
  UnwindRule rule = RuleAtEntry(kX86_64);
  rule.frame_address.offset += 8 * words;
  rule.return_address.offset += 8 * words;
  return rule;
}

}  // namespace

UnwindRule PltRuleX86_64(const ElfFile& file, uint64_t address) {
  constexpr size_t kStubSize = 16;
  const size_t run = address % kStubSize;
  return RuleAfterPushes(WordsPushed(file.BytesAt(address - run, kStubSize), run));
}

UnwindRule SignalTrampolineRuleX86_64(const ElfFile& file, uint64_t address) {
  if (file.machine() != EM_X86_64) return {};
  // mov $__NR_rt_sigreturn, %rax; syscall
  constexpr std::string_view kTrampoline("\x48\xc7\xc0\x0f\0\0\0\x0f\x05", 9);
  // As a return address less one, or at either instruction.
  const auto starts_at = [&](uint64_t start) {
    return file.BytesAt(start, kTrampoline.size()) == kTrampoline;
  };
  // During the system call the address is after it, unless that is another function's.
  const bool is_after = starts_at(address - kTrampoline.size()) && IsPadding(file, address);
  if (!starts_at(address + 1) && !starts_at(address) && !starts_at(address - 7) && !is_after) {
    return {};
  }

  // The stack holds a ucontext, whose registers are r8 to r15, rdi, rsi, rbp, rbx, rdx, rax, rcx,
  // rsp and rip.
  const auto slot = [](uint8_t number) {
    constexpr int32_t kFirstRegister = 40;
    constexpr int32_t kPlaces[] = {13, 12, 14, 11, 9, 8, 10, 15, 0, 1, 2, 3, 4, 5, 6, 7, 16};
    return RuleValue::At(kX86_64.stack_pointer, kFirstRegister + 8 * kPlaces[number]);
  };
  UnwindRule rule{.kind = UnwindRule::kSignal,
                  .frame_address = slot(kX86_64.stack_pointer),
                  .return_address = slot(kX86_64.program_counter)};
  for (uint8_t number = 0; number < kX86_64.program_counter; ++number) {
    if (number != kX86_64.stack_pointer) rule.saved.push_back({number, slot(number)});
  }
  return rule;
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
    return RuleAfterPushes(at >= opening + 4 && at < code.size() - 1 ? 1 : 0);
  }
  return {};
}

}  // namespace tracerd::inline binary
