// Machine code as text, for x86 and arm64 whatever the host is.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/status.h"

namespace tracerd::inline binary {

struct DisassembledInstruction {
  uint64_t address = 0;
  uint32_t size = 0;
  // "(bad)" for bytes that are no instruction.
  std::string text;
  // Where a direct jump or call goes.
  std::optional<uint64_t> target;
};
using Disassembly = std::vector<DisassembledInstruction>;

enum class X86Syntax { kAtt, kIntel };

// Covers every byte of `code`, which is at `address`. `machine` is as in an ELF header.
StatusOr<Disassembly> Disassemble(uint16_t machine, std::string_view code, uint64_t address,
                                  X86Syntax syntax = X86Syntax::kAtt);

Disassembly DisassembleX86(bool is_64_bit, std::string_view code, uint64_t address,
                           X86Syntax syntax);
StatusOr<Disassembly> DisassembleArm64(std::string_view code, uint64_t address);

// For a name as `uname -m` prints it; EM_NONE if it is not known.
uint16_t MachineNamed(std::string_view architecture);

}  // namespace tracerd::inline binary
