// Zydis's registers by their DWARF numbers.
#pragma once

#include <Zydis/Zydis.h>

#include <span>

#include "lib/binary/architecture.h"

namespace tracerd::inline binary {

// A part of a register, such as eax, has the number of the whole.
inline uint8_t DwarfNumber(ZydisRegister name) {
  // Zydis has them in the order of their encodings: ax, cx, dx, bx, sp, bp, si, di, r8...
  constexpr uint8_t kNumbers[] = {0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15};
  if (name == ZYDIS_REGISTER_RIP || name == ZYDIS_REGISTER_EIP) return kX86_64.program_counter;
  const ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);
  if (whole < ZYDIS_REGISTER_RAX || whole > ZYDIS_REGISTER_R15) return kNoRegister;
  return kNumbers[whole - ZYDIS_REGISTER_RAX];
}

inline uint64_t WrittenRegisters(std::span<const ZydisDecodedOperand> operands) {
  uint64_t written = 0;
  for (const ZydisDecodedOperand& operand : operands) {
    if (operand.type == ZYDIS_OPERAND_TYPE_REGISTER &&
        (operand.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0) {
      written |= RegisterBit(DwarfNumber(operand.reg.value));
    }
  }
  return written;
}

}  // namespace tracerd::inline binary
