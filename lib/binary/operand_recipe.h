// Computes the data address that an instruction accessed from the registers of a timer sample.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "lib/binary/architecture.h"

namespace tracerd::inline binary {

// base + (index << shift) + displacement. The program counter can be the base.
struct OperandRecipe {
  enum Extension : uint8_t { kWhole, kUnsigned32, kSigned32 };

  uint8_t base = kNoRegister;
  uint8_t index = kNoRegister;
  Extension extension = kWhole;
  uint8_t shift = 0;
  int64_t displacement = 0;
  // The bits above these are no part of the address, such as arm64's tag byte.
  uint8_t address_bits = 64;
  bool loads = false;
  bool stores = false;

  // Nothing if a register that it needs is missing.
  std::optional<uint64_t> Apply(const Registers& registers) const;
  bool NeedsAnyOf(uint64_t register_bits) const {
    return ((RegisterBit(base) | RegisterBit(index)) & register_bits) != 0;
  }
  bool operator==(const OperandRecipe&) const = default;
};

// The memory operand of one instruction.
struct InstructionAccess {
  // The recipe for the registers as they are before the instruction runs.
  std::optional<OperandRecipe> before;
  // The recipe for the registers after it has run; unset if it overwrote one that the address
  // needs.
  std::optional<OperandRecipe> after;
  // The instruction can be interrupted part way, like `rep movsb`.
  bool repeats = false;
  // Set if it touches no memory and calls nothing: a bit for each register that it writes.
  std::optional<uint64_t> changes_only;
};

// Each decodes the instruction at the start of `code`.
InstructionAccess DecodeAccessX86_64(std::string_view code);
InstructionAccess DecodeAccessArm64(std::string_view code);

// The recipe for a sample at `offset` in `code`. An interrupt is taken when a slow instruction
// ends, so this prefers the operand of the previous instruction, and falls back to the one at
// `offset`. At the head of a loop, the previous instruction is the loop's last. `machine` is as in
// an ELF header. `code` need not start at an instruction.
std::optional<OperandRecipe> FindOperandRecipe(uint16_t machine, std::string_view code,
                                               size_t offset);

}  // namespace tracerd::inline binary
