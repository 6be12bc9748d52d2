#include <algorithm>
#include <cstring>
#include <span>

#include "lib/binary/decoder_arm64.h"
#include "lib/binary/operand_recipe.h"

namespace tracerd::inline binary {
namespace {

// The CPU ignores the byte above these.
constexpr uint8_t kAddressBits = 56;

uint8_t Arm64DwarfNumber(unsigned name) {
  if (name >= ARM64_REG_X0 && name <= ARM64_REG_X28) return name - ARM64_REG_X0;
  if (name >= ARM64_REG_W0 && name <= ARM64_REG_W30) return name - ARM64_REG_W0;
  if (name == ARM64_REG_X29) return kArm64.frame_pointer;
  if (name == ARM64_REG_X30) return kArm64.link_register;
  return name == ARM64_REG_SP ? kArm64.stack_pointer : kNoRegister;
}

// Capstone 4 predates the atomics of ARMv8.1, each of which addresses [Xn].
std::optional<InstructionAccess> DecodeAtomic(uint32_t word) {
  const bool operates = (word & 0x3f200c00) == 0x38200000;  // ldadd, ldset, swp, ldapr...
  const bool compares = (word & 0x3fa07c00) == 0x08a07c00;  // cas
  if (!operates && !compares) return std::nullopt;
  const bool only_loads = (word & 0x3ffffc00) == 0x38bfc000;  // ldapr
  const OperandRecipe recipe{.base = static_cast<uint8_t>(word >> 5 & 31),
                             .address_bits = kAddressBits,
                             .loads = true,
                             .stores = !only_loads};
  // 31 is the stack pointer as a base, and the zero register as a result.
  const uint32_t result = (compares ? word >> 16 : word) & 31;
  if (result == recipe.base && result != 31) return InstructionAccess{.before = recipe};
  return InstructionAccess{.before = recipe, .after = recipe};
}

// `ldr x0, label`, decoded at address 0.
InstructionAccess LiteralAccess(int64_t offset) {
  const OperandRecipe recipe{.base = kArm64.program_counter,
                             .displacement = offset,
                             .address_bits = kAddressBits,
                             .loads = true};
  InstructionAccess access{.before = recipe, .after = recipe};
  access.after->displacement -= kArm64InstructionBytes;
  return access;
}

// For an instruction without an operand in memory.
std::optional<uint64_t> Arm64WrittenRegisters(std::string_view mnemonic,
                                              std::span<const cs_arm64_op> operands) {
  constexpr std::string_view kWriteNone[] = {"b",   "cbz",  "cbnz", "tbz", "tbnz", "cmp",
                                             "cmn", "ccmp", "ccmn", "tst", "nop"};
  if (mnemonic.starts_with("b.") || std::ranges::count(kWriteNone, mnemonic) != 0) return 0;
  if (mnemonic.starts_with("bl") || operands.empty() || operands[0].type != ARM64_OP_REG)
    return std::nullopt;
  return RegisterBit(Arm64DwarfNumber(operands[0].reg));
}

InstructionAccess AccessOf(const cs_insn& instruction) {
  const cs_arm64& detail = instruction.detail->arm64;
  const std::span<const cs_arm64_op> operands(detail.operands, detail.op_count);
  // Capstone's own lists of the registers that are written are wrong for many of these.
  const std::string_view mnemonic = instruction.mnemonic;
  const bool loads = mnemonic.starts_with("ld");
  const auto memory = std::ranges::find(operands, ARM64_OP_MEM, &cs_arm64_op::type);
  if (memory == operands.end()) {
    const bool is_literal = loads && operands.size() == 2 && operands[1].type == ARM64_OP_IMM;
    if (is_literal) return LiteralAccess(operands[1].imm);
    return {.changes_only = Arm64WrittenRegisters(mnemonic, operands)};
  }
  const OperandRecipe recipe{.base = Arm64DwarfNumber(memory->mem.base),
                             .index = Arm64DwarfNumber(memory->mem.index),
                             .extension = memory->ext == ARM64_EXT_UXTW ? OperandRecipe::kUnsigned32
                                          : memory->ext == ARM64_EXT_SXTW ? OperandRecipe::kSigned32
                                                                          : OperandRecipe::kWhole,
                             .shift = static_cast<uint8_t>(memory->shift.value),
                             .displacement = memory->mem.disp,
                             .address_bits = kAddressBits,
                             .loads = loads,
                             .stores = mnemonic.starts_with("st")};
  InstructionAccess access{.before = recipe};
  const auto is_needed = [&](const cs_arm64_op& operand) {
    const uint8_t number =
        operand.type == ARM64_OP_REG ? Arm64DwarfNumber(operand.reg) : kNoRegister;
    return number != kNoRegister && (number == recipe.base || number == recipe.index);
  };
  if (loads && std::any_of(operands.begin(), memory, is_needed)) return access;

  // `[x1], #8` adds to its base after the access, and `[x1, #8]!` before it.
  const auto step = std::next(memory);
  if (step != operands.end() && step->type != ARM64_OP_IMM) return access;
  access.after = recipe;
  if (step != operands.end()) {
    access.after->displacement = -step->imm;
  } else if (detail.writeback) {
    access.after->displacement = 0;
  }
  return access;
}

}  // namespace

InstructionAccess DecodeAccessArm64(std::string_view code) {
  if (code.size() < kArm64InstructionBytes) return {};
  uint32_t word = 0;
  std::memcpy(&word, code.data(), sizeof(word));
  if (const std::optional<InstructionAccess> atomic = DecodeAtomic(word)) return *atomic;

  const auto decoder = Arm64Decoder::Create();
  const cs_insn* instruction = decoder.ok() ? (*decoder)->Decode(code, 0) : nullptr;
  return instruction != nullptr ? AccessOf(*instruction) : InstructionAccess();
}

}  // namespace tracerd::inline binary
