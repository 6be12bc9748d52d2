#include "lib/binary/disassemble.h"

#include <elf.h>

namespace tracerd::inline binary {

StatusOr<Disassembly> Disassemble(uint16_t machine, std::string_view code, uint64_t address,
                                  X86Syntax syntax) {
  if (machine == EM_AARCH64) return DisassembleArm64(code, address);
  if (machine == EM_X86_64 || machine == EM_386) {
    return DisassembleX86(machine == EM_X86_64, code, address, syntax);
  }
  return Unsupported("only x86 and arm64 code can be disassembled, not ELF machine {}", machine);
}

uint16_t MachineNamed(std::string_view architecture) {
  if (architecture == "x86_64") return EM_X86_64;
  return architecture == "aarch64" ? EM_AARCH64 : EM_NONE;
}

}  // namespace tracerd::inline binary
