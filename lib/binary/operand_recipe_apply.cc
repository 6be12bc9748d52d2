// Apart from the decoders, so that the daemon links none of them.
#include "lib/binary/operand_recipe.h"

namespace tracerd::inline binary {

std::optional<uint64_t> OperandRecipe::Apply(const Registers& registers) const {
  uint64_t address = displacement;
  if (base != kNoRegister) {
    if (!registers.has(base)) return std::nullopt;
    address += registers.get(base);
  }
  if (index != kNoRegister) {
    if (!registers.has(index)) return std::nullopt;
    uint64_t value = registers.get(index);
    if (extension == kUnsigned32) value = static_cast<uint32_t>(value);
    if (extension == kSigned32) value = static_cast<int32_t>(value);
    address += value << shift;
  }
  return address_bits < 64 ? address & ((uint64_t{1} << address_bits) - 1) : address;
}

}  // namespace tracerd::inline binary
