#include <Zydis/Zydis.h>

#include <span>

#include "lib/binary/control_flow.h"

namespace tracerd::inline binary {
namespace {

// For the low four bits of a Jcc opcode. An odd code is the opposite of the one before it.
uint32_t X86ConditionTable(uint8_t code) {
  constexpr uint32_t kCarry = 0xaaaaaaaa, kParity = 0xcccccccc, kZero = 0xf0f0f0f0,
                     kSign = 0xff00ff00, kOverflow = 0xffff0000, kLess = kSign ^ kOverflow;
  constexpr uint32_t kTables[] = {kOverflow, kCarry,  kZero, kCarry | kZero,
                                  kSign,     kParity, kLess, kLess | kZero};
  return code & 1 ? ~kTables[code >> 1] : kTables[code >> 1];
}

// uprobe_init_insn() refuses these prefixes and opcodes. It takes the opcode of a VEX or EVEX
// instruction for a legacy one, and so may emulate it as a jump.
bool IsProbeable(const ZydisDecodedInstruction& instruction) {
  if (instruction.encoding != ZYDIS_INSTRUCTION_ENCODING_LEGACY) return false;
  for (int i = 0; i < instruction.raw.prefix_count; ++i) {
    const uint8_t prefix = instruction.raw.prefixes[i].value;
    if (prefix == 0xf0 || (prefix & 0xe7) == 0x26) return false;
  }
  const ZydisInstructionCategory category = instruction.meta.category;
  return category != ZYDIS_CATEGORY_INTERRUPT && category != ZYDIS_CATEGORY_IO &&
         category != ZYDIS_CATEGORY_SYSCALL && instruction.mnemonic != ZYDIS_MNEMONIC_HLT;
}

// As branch_setup_xol_ops() and push_setup_xol_ops() choose.
bool IsEmulated(const ZydisDecodedInstruction& instruction) {
  return instruction.mnemonic == ZYDIS_MNEMONIC_NOP || instruction.raw.imm[0].is_relative ||
         (instruction.mnemonic == ZYDIS_MNEMONIC_PUSH && (instruction.opcode & 0xf8) == 0x50);
}

bool WritesGeneralRegister(std::span<const ZydisDecodedOperand> operands) {
  for (const ZydisDecodedOperand& operand : operands) {
    if (operand.type != ZYDIS_OPERAND_TYPE_REGISTER) continue;
    if ((operand.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) == 0) continue;
    const ZydisRegisterClass kind = ZydisRegisterGetClass(operand.reg.value);
    if (kind >= ZYDIS_REGCLASS_GPR8 && kind <= ZYDIS_REGCLASS_GPR64) return true;
    if (kind == ZYDIS_REGCLASS_IP) return true;
  }
  return false;
}

// Compilers write a switch as `notrack jmp`, as `jmp *table(,%rax,8)`, or with the target computed
// as `add %rdx,%rax`. `summed` is the register whose last write was such a sum.
bool IsSwitch(const ZydisDecodedInstruction& instruction, const ZydisDecodedOperand& target,
              ZydisRegister summed) {
  if (instruction.attributes & ZYDIS_ATTRIB_HAS_NOTRACK) return true;
  if (target.type == ZYDIS_OPERAND_TYPE_REGISTER) return target.reg.value == summed;
  return target.mem.base == ZYDIS_REGISTER_NONE && target.mem.index != ZYDIS_REGISTER_NONE;
}

ZydisRegister TrackSum(const ZydisDecodedInstruction& instruction,
                       const ZydisDecodedOperand* operands, ZydisRegister summed) {
  if (instruction.operand_count_visible == 0 || operands[0].type != ZYDIS_OPERAND_TYPE_REGISTER ||
      (operands[0].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) == 0) {
    return summed;
  }
  const ZydisRegister written = operands[0].reg.value;
  const bool adds =
      instruction.mnemonic == ZYDIS_MNEMONIC_ADD && operands[1].type == ZYDIS_OPERAND_TYPE_REGISTER;
  const bool indexes =
      instruction.mnemonic == ZYDIS_MNEMONIC_LEA && operands[1].mem.index != ZYDIS_REGISTER_NONE;
  if (adds || indexes) return written;
  return written == summed ? ZYDIS_REGISTER_NONE : summed;
}

}  // namespace

std::vector<FlowInstruction> DecodeFlowX86_64(std::string_view code, uint64_t address) {
  ZydisDecoder decoder;
  ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
  std::vector<FlowInstruction> result;
  ZydisDecodedInstruction decoded;
  ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
  ZydisRegister summed = ZYDIS_REGISTER_NONE;
  while (ZYAN_SUCCESS(
      ZydisDecoderDecodeFull(&decoder, code.data(), code.size(), &decoded, operands))) {
    FlowInstruction& instruction = result.emplace_back(
        FlowInstruction{.address = address,
                        .size = decoded.length,
                        .probeable = IsProbeable(decoded),
                        .inert = !WritesGeneralRegister({operands, decoded.operand_count}),
                        .is_landing_pad = decoded.mnemonic == ZYDIS_MNEMONIC_ENDBR64,
                        .emulated = IsEmulated(decoded)});
    code.remove_prefix(decoded.length);
    address += decoded.length;

    const bool conditional = decoded.meta.category == ZYDIS_CATEGORY_COND_BR &&
                             decoded.meta.branch_type != ZYDIS_BRANCH_TYPE_NONE;
    if (decoded.mnemonic == ZYDIS_MNEMONIC_RET) {
      instruction.flow = FlowInstruction::kReturns;
    } else if (decoded.mnemonic != ZYDIS_MNEMONIC_JMP && !conditional) {
      summed = TrackSum(decoded, operands, summed);
      continue;
    } else if (operands[0].type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
      instruction.flow = FlowInstruction::kJumps;
      instruction.target = address + operands[0].imm.value.u;
      // From 0xe0 on are loop and jrcxz, which test a register.
      if (conditional) {
        instruction.taken_when =
            decoded.opcode < 0xe0 ? X86ConditionTable(decoded.opcode & 0xf) : kUnknownCondition;
      }
    } else {
      instruction.flow = IsSwitch(decoded, operands[0], summed) ? FlowInstruction::kSwitches
                                                                : FlowInstruction::kJumpsIndirectly;
    }
    if (!conditional) summed = ZYDIS_REGISTER_NONE;
  }
  return result;
}

}  // namespace tracerd::inline binary
