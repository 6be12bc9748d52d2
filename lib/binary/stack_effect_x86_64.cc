#include <Zydis/Zydis.h>

#include <span>

#include "lib/binary/bytes.h"
#include "lib/binary/registers_x86_64.h"
#include "lib/binary/stack_effect.h"

namespace tracerd::inline binary {
namespace {

using Move = StackEffect::Move;
using Operands = std::span<const ZydisDecodedOperand>;

constexpr uint8_t kRax = 0, kRbp = 6, kRsp = 7, kRip = 16;
constexpr char kCallOpcode = '\xe8';
constexpr size_t kCallBytes = 5;

uint8_t NumberOf(ZydisRegister name) {
  return ZydisRegisterGetClass(name) == ZYDIS_REGCLASS_GPR64 ? DwarfNumber(name) : kNoRegister;
}

uint8_t WholeRegister(const ZydisDecodedOperand& operand) {
  return operand.type == ZYDIS_OPERAND_TYPE_REGISTER ? NumberOf(operand.reg.value) : kNoRegister;
}

// The register of an operand such as 8(%rsp).
uint8_t PlainBase(const ZydisDecodedOperand& operand) {
  const bool is_plain =
      operand.type == ZYDIS_OPERAND_TYPE_MEMORY && operand.mem.index == ZYDIS_REGISTER_NONE &&
      operand.mem.segment != ZYDIS_REGISTER_FS && operand.mem.segment != ZYDIS_REGISTER_GS;
  return is_plain ? NumberOf(operand.mem.base) : kNoRegister;
}

uint64_t Overwritten(Operands operands) { return WrittenRegisters(operands) & ~RegisterBit(kRip); }

void AddPop(uint8_t number, StackEffect& effect) {
  if (number != kNoRegister) effect.moves.push_back({Move::kLoad, number, kRsp, 0});
  effect.moves.push_back({Move::kSet, kRsp, kRsp, 8});
}

std::optional<Move> MoveOf(ZydisMnemonic mnemonic, const ZydisDecodedOperand& to,
                           const ZydisDecodedOperand& from) {
  const uint8_t target = WholeRegister(to);
  const uint8_t source = WholeRegister(from);
  if (mnemonic == ZYDIS_MNEMONIC_MOV && source != kNoRegister) {
    if (target != kNoRegister) return Move{Move::kSet, target, source, 0};
    if (PlainBase(to) == kNoRegister) return std::nullopt;
    return Move{Move::kStore, source, PlainBase(to), to.mem.disp.value};
  }
  if (target == kNoRegister) return std::nullopt;
  if (from.type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
    if (mnemonic == ZYDIS_MNEMONIC_ADD) return Move{Move::kSet, target, target, from.imm.value.s};
    if (mnemonic == ZYDIS_MNEMONIC_SUB) return Move{Move::kSet, target, target, -from.imm.value.s};
  }
  const uint8_t base = PlainBase(from);
  if (base == kNoRegister) return std::nullopt;
  if (mnemonic == ZYDIS_MNEMONIC_MOV) return Move{Move::kLoad, target, base, from.mem.disp.value};
  if (mnemonic == ZYDIS_MNEMONIC_LEA) return Move{Move::kSet, target, base, from.mem.disp.value};
  return std::nullopt;
}

void AddMoves(const ZydisDecodedInstruction& instruction, Operands operands, StackEffect& effect) {
  const ZydisMnemonic mnemonic = instruction.mnemonic;
  if (mnemonic == ZYDIS_MNEMONIC_PUSH || mnemonic == ZYDIS_MNEMONIC_PUSHFQ) {
    const uint8_t pushed =
        mnemonic == ZYDIS_MNEMONIC_PUSH ? WholeRegister(operands[0]) : kNoRegister;
    effect.moves = {{Move::kStore, pushed, kRsp, -8}, {Move::kSet, kRsp, kRsp, -8}};
  } else if (mnemonic == ZYDIS_MNEMONIC_POP || mnemonic == ZYDIS_MNEMONIC_POPFQ) {
    AddPop(mnemonic == ZYDIS_MNEMONIC_POP ? WholeRegister(operands[0]) : kNoRegister, effect);
  } else if (mnemonic == ZYDIS_MNEMONIC_LEAVE) {
    effect.moves.push_back({Move::kSet, kRsp, kRbp, 0});
    AddPop(kRbp, effect);
  } else if (const std::optional<Move> move = instruction.operand_count_visible == 2
                                                  ? MoveOf(mnemonic, operands[0], operands[1])
                                                  : std::nullopt) {
    effect.moves.push_back(*move);
  } else {
    effect.overwritten = Overwritten(operands);
  }
}

// The length of `call *OPERAND`, from the two bytes after its opcode.
size_t ComputedCallBytes(uint8_t modrm, uint8_t sib) {
  const int mode = modrm >> 6;
  if (mode == 3) return 2;
  const bool has_sib = (modrm & 7) == 4;
  const bool has_no_base = mode == 0 && ((has_sib ? sib : modrm) & 7) == 5;
  return 2 + has_sib + (mode == 2 || has_no_base ? 4 : mode);
}

}  // namespace

StackEffect StackEffectX86_64(std::string_view code, uint64_t address) {
  ZydisDecoder decoder;
  ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
  ZydisDecodedInstruction instruction;
  ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
  if (!ZYAN_SUCCESS(
          ZydisDecoderDecodeFull(&decoder, code.data(), code.size(), &instruction, operands))) {
    return {};
  }
  StackEffect effect{.size = instruction.length, .flow = StackEffect::kContinues};
  const ZydisMnemonic mnemonic = instruction.mnemonic;
  const ZydisDecodedOperand& first = operands[0];
  const bool jumps = mnemonic == ZYDIS_MNEMONIC_JMP;
  const bool may_jump = instruction.meta.category == ZYDIS_CATEGORY_COND_BR &&
                        instruction.meta.branch_type != ZYDIS_BRANCH_TYPE_NONE;
  const bool is_direct = (jumps || may_jump || mnemonic == ZYDIS_MNEMONIC_CALL) &&
                         first.type == ZYDIS_OPERAND_TYPE_IMMEDIATE;
  if (is_direct) effect.target = address + instruction.length + first.imm.value.u;
  // A jump through a global pointer, as in a PLT, is a tail call.
  if (mnemonic == ZYDIS_MNEMONIC_RET ||
      (jumps && first.type == ZYDIS_OPERAND_TYPE_MEMORY && first.mem.base == ZYDIS_REGISTER_RIP)) {
    effect.flow = StackEffect::kReturns;
    AddPop(kRip, effect);
  } else if ((jumps || may_jump) && is_direct) {
    effect.flow = jumps ? StackEffect::kJumps : StackEffect::kMayJump;
  } else if (jumps) {
    effect.flow = StackEffect::kJumpsIndirectly;
    AddPop(kRip, effect);
  } else if (mnemonic == ZYDIS_MNEMONIC_HLT || mnemonic == ZYDIS_MNEMONIC_UD2 ||
             mnemonic == ZYDIS_MNEMONIC_INT3) {
    effect.flow = StackEffect::kStops;
  } else if (mnemonic == ZYDIS_MNEMONIC_CALL) {
    effect.flow = StackEffect::kCalls;
  } else if (mnemonic == ZYDIS_MNEMONIC_NOP) {
    effect.flow = StackEffect::kPads;
  } else if (mnemonic == ZYDIS_MNEMONIC_SYSCALL) {
    effect.flow = StackEffect::kCallsKernel;
    effect.overwritten = Overwritten({operands, instruction.operand_count}) | 1 << kRax;
  } else {
    AddMoves(instruction, {operands, instruction.operand_count}, effect);
  }
  return effect;
}

// It matches bytes, since decoding from the start would take far longer and can lose its way.
std::vector<uint64_t> ReferencesX86_64(std::string_view code, uint64_t address) {
  std::vector<uint64_t> targets;
  for (size_t at = 2; at + kCallBytes <= code.size(); ++at) {
    // lea DISTANCE(%rip), REGISTER
    const bool takes_address =
        code[at - 1] == '\x8d' && (code[at - 2] & 0xfb) == 0x48 && (code[at] & 0xc7) == 5;
    if (code[at] == kCallOpcode || takes_address) {
      targets.push_back(address + at + kCallBytes + LoadAt<int32_t>(code, at + 1));
    }
  }
  return targets;
}

std::optional<int64_t> FinalCallX86(std::string_view code) {
  constexpr size_t kLongestCall = 7;
  for (size_t size = 2; size <= std::min(kLongestCall, code.size()); ++size) {
    const std::string_view call = code.substr(code.size() - size);
    const auto modrm = LoadAt<uint8_t>(call, 1);
    if (call[0] == '\xff' && (modrm >> 3 & 7) == 2 &&
        ComputedCallBytes(modrm, LoadAt<uint8_t>(call, 2)) == size) {
      return 0;
    }
    if (call[0] == kCallOpcode && size == kCallBytes) return LoadAt<int32_t>(call, 1);
  }
  return std::nullopt;
}

}  // namespace tracerd::inline binary
