// Branches have a handful of fixed encodings, so this needs no disassembler.
#include <cstring>

#include "lib/binary/control_flow.h"

namespace tracerd::inline binary {
namespace {

constexpr uint32_t kNoSum = 32;

// An odd code is the opposite of the one before it.
uint32_t Arm64ConditionTable(uint32_t code) {
  constexpr uint32_t kOverflow = 0xaaaaaaaa, kCarry = 0xcccccccc, kZero = 0xf0f0f0f0,
                     kNegative = 0xff00ff00, kNotLess = ~(kNegative ^ kOverflow);
  constexpr uint32_t kTables[] = {kZero,           kCarry,   kNegative,        kOverflow,
                                  kCarry & ~kZero, kNotLess, kNotLess & ~kZero};
  if (code >= 14) return kAlways;
  return code & 1 ? ~kTables[code >> 1] : kTables[code >> 1];
}

// The signed count of instructions in `bits` bits of `word` from bit `low` up, in bytes.
uint64_t Displacement(uint32_t word, int low, int bits) {
  return static_cast<uint64_t>(static_cast<int32_t>(word << (32 - low - bits)) >> (32 - bits)) * 4;
}

bool IsHint(uint32_t word) { return (word & 0xfffff01f) == 0xd503201f; }

// What arm_probe_decode_insn() refuses. The kernel decodes an instruction only once its file is
// mapped, and then drops the probe in silence.
bool IsProbeable(uint32_t word) {
  const bool exception = (word & 0xff000000) == 0xd4000000;
  const bool exclusive = (word & 0x3f800000) == 0x08000000;
  const bool authenticates = (word & 0xfe000800) == 0xd6000800;
  const bool loads_literal = (word & 0x3b000000) == 0x18000000;
  const bool sets_system_register =
      (word & 0xfff00000) == 0xd5100000 || (word & 0xfff8f01f) == 0xd500401f;
  // yield, wfe, wfi, sev and sevl
  const bool waits = IsHint(word) && (word >> 5 & 0x7f) - 1 < 5;
  return !exception && !exclusive && !authenticates && !loads_literal && !sets_system_register &&
         !waits;
}

// Branches and adr, which depend on where they lie, and so cannot run from a copy.
bool IsEmulated(uint32_t word) {
  return (word & 0x1c000000) == 0x14000000 ? !IsHint(word) : (word & 0x1f000000) == 0x10000000;
}

// A switch computes its target as `add x0, x1, w0, sxtb #2` or `add x0, x0, x1, lsl #2`.
uint32_t SummedRegister(uint32_t word) {
  return (word & 0xff000000) == 0x8b000000 ? word & 31 : kNoSum;
}

FlowInstruction Decode(uint32_t word, uint64_t address, uint32_t summed) {
  FlowInstruction instruction{.address = address,
                              .size = 4,
                              .probeable = IsProbeable(word),
                              .inert = IsHint(word),
                              .is_landing_pad = (word & 0xffffff3f) == 0xd503241f,
                              .emulated = IsEmulated(word)};
  const auto jump = [&](int low, int bits, uint32_t taken_when) {
    instruction.flow = FlowInstruction::kJumps;
    instruction.target = address + Displacement(word, low, bits);
    instruction.taken_when = taken_when;
  };
  if ((word & 0xfffff000) == 0xd65f0000) {  // ret, retaa, retab
    instruction.flow = FlowInstruction::kReturns;
  } else if ((word & 0xfefff000) == 0xd61f0000) {  // br, braa, brab
    instruction.flow =
        (word >> 5 & 31) == summed ? FlowInstruction::kSwitches : FlowInstruction::kJumpsIndirectly;
  } else if ((word & 0xfc000000) == 0x14000000) {  // b
    jump(0, 26, kAlways);
  } else if ((word & 0xff000000) == 0x54000000) {  // b.cond
    jump(5, 19, Arm64ConditionTable(word & 15));
  } else if ((word & 0x7e000000) == 0x34000000) {  // cbz, cbnz
    jump(5, 19, kUnknownCondition);
  } else if ((word & 0x7e000000) == 0x36000000) {  // tbz, tbnz
    jump(5, 14, kUnknownCondition);
  }
  return instruction;
}

}  // namespace

std::vector<FlowInstruction> DecodeFlowArm64(std::string_view code, uint64_t address) {
  std::vector<FlowInstruction> result;
  if (address % 4 != 0) return result;
  uint32_t summed = kNoSum;
  for (size_t offset = 0; offset + 4 <= code.size(); offset += 4) {
    uint32_t word = 0;
    std::memcpy(&word, code.data() + offset, sizeof(word));
    result.push_back(Decode(word, address + offset, summed));
    summed = SummedRegister(word);
  }
  return result;
}

}  // namespace tracerd::inline binary
