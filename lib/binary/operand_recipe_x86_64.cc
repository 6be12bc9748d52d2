#include <Zydis/Zydis.h>

#include <algorithm>
#include <bit>
#include <span>

#include "lib/binary/operand_recipe.h"
#include "lib/binary/registers_x86_64.h"

namespace tracerd::inline binary {
namespace {

bool IsDataOperand(const ZydisDecodedOperand& operand) {
  // This test leaves out lea, and gathers, whose indexes are in vector registers.
  if (operand.type != ZYDIS_OPERAND_TYPE_MEMORY || operand.mem.type != ZYDIS_MEMOP_TYPE_MEM) {
    return false;
  }
  // A sample has no segment bases.
  if (operand.mem.segment == ZYDIS_REGISTER_FS || operand.mem.segment == ZYDIS_REGISTER_GS) {
    return false;
  }
  // What push, pop, call and ret do to the stack.
  return operand.visibility != ZYDIS_OPERAND_VISIBILITY_HIDDEN ||
         operand.mem.segment != ZYDIS_REGISTER_SS;
}

// lea only computes an address.
bool IsInMemory(const ZydisDecodedOperand& operand) {
  return operand.type == ZYDIS_OPERAND_TYPE_MEMORY && operand.mem.type != ZYDIS_MEMOP_TYPE_AGEN;
}

bool IsNop(const ZydisDecodedInstruction& instruction) {
  const ZydisInstructionCategory category = instruction.meta.category;
  return category == ZYDIS_CATEGORY_NOP || category == ZYDIS_CATEGORY_WIDENOP;
}

}  // namespace

InstructionAccess DecodeAccessX86_64(std::string_view code) {
  ZydisDecoder decoder;
  ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
  ZydisDecodedInstruction instruction;
  ZydisDecodedOperand storage[ZYDIS_MAX_OPERAND_COUNT];
  if (!ZYAN_SUCCESS(
          ZydisDecoderDecodeFull(&decoder, code.data(), code.size(), &instruction, storage))) {
    return {};
  }
  const std::span<const ZydisDecodedOperand> operands(storage, instruction.operand_count);
  if (IsNop(instruction)) return {.changes_only = 0};
  const uint64_t written = WrittenRegisters(operands);
  if (std::ranges::none_of(operands, IsInMemory)) return {.changes_only = written};
  const auto operand = std::ranges::find_if(operands, IsDataOperand);
  if (operand == operands.end() || instruction.mnemonic == ZYDIS_MNEMONIC_XLAT) return {};

  const OperandRecipe recipe{
      .base = DwarfNumber(operand->mem.base),
      .index = DwarfNumber(operand->mem.index),
      .shift = static_cast<uint8_t>(std::countr_zero(std::max<unsigned>(operand->mem.scale, 1))),
      .displacement = operand->mem.disp.value,
      .address_bits = instruction.address_width,
      .loads = (operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ) != 0,
      .stores = (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0};
  const bool is_string = instruction.meta.category == ZYDIS_CATEGORY_STRINGOP;
  constexpr ZydisInstructionAttributes kRepeated =
      ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE | ZYDIS_ATTRIB_HAS_REPNE;
  InstructionAccess access{.before = recipe,
                           .repeats = is_string && (instruction.attributes & kRepeated) != 0};
  if (recipe.base == kX86_64.program_counter) access.before->displacement += instruction.length;
  // By the time that a call comes back, the registers are no longer those that it left.
  if (!is_string && instruction.meta.category != ZYDIS_CATEGORY_CALL &&
      !recipe.NeedsAnyOf(written)) {
    access.after = recipe;
  }
  return access;
}

}  // namespace tracerd::inline binary
