// The few instructions that build a frame have fixed encodings, so this needs no disassembler.
#include <array>

#include "lib/binary/bytes.h"
#include "lib/binary/control_flow.h"
#include "lib/binary/stack_effect.h"

namespace tracerd::inline binary {
namespace {

using Move = StackEffect::Move;

constexpr uint8_t kLink = 30, kPc = 32;
// The stack pointer in an address or a sum, and zero elsewhere.
constexpr uint8_t kSpOrZero = 31;

uint8_t RegisterAt(uint32_t word, int low) { return word >> low & 31; }

int64_t SignedAt(uint32_t word, int low, int bits) {
  return static_cast<int32_t>(word << (32 - low - bits)) >> (32 - bits);
}

bool IsDirectCall(uint32_t word) { return (word & 0xfc000000) == 0x94000000; }
bool IsComputedCall(uint32_t word) { return (word & 0xfefff000) == 0xd63f0000; }
bool IsWholeAddition(uint32_t word) { return (word & 0xff800000) == 0x91000000; }
int64_t AddedNumber(uint32_t word) { return (word >> 10 & 0xfff) << (word >> 22 & 1 ? 12 : 0); }

void Overwrite(uint8_t number, StackEffect& effect) {
  if (number != kSpOrZero) effect.overwritten |= uint64_t{1} << number;
}

struct Transfer {
  absl::InlinedVector<uint8_t, 2> registers;
  bool loads = false;
  // Only transfers of 64-bit registers at a constant offset are tracked.
  bool is_followed = false;
  int64_t offset = 0;
  // What it adds to its base register.
  int64_t step = 0;
};

Transfer PairTransfer(uint32_t word, bool is_vector) {
  const uint32_t width = word >> 30;
  const uint32_t mode = word >> 23 & 3;
  const int64_t distance = SignedAt(word, 15, 7) * (4 << (is_vector ? width : width >> 1));
  return {.registers = {RegisterAt(word, 0), RegisterAt(word, 10)},
          .loads = (word >> 22 & 1) != 0,
          .is_followed = width == 2,
          .offset = mode == 1 ? 0 : distance,
          .step = mode & 1 ? distance : 0};
}

Transfer SingleTransfer(uint32_t word) {
  Transfer transfer{.registers = {RegisterAt(word, 0)},
                    .loads = (word >> 22 & 3) != 0,
                    .is_followed = word >> 30 == 3 && (word >> 23 & 1) == 0};
  if (word >> 24 & 1) {
    transfer.offset = int64_t{word >> 10 & 0xfff} * 8;
  } else if (word >> 21 & 1) {  // With an index register, or atomic.
    transfer.is_followed = false;
  } else {
    const uint32_t mode = word >> 10 & 3;
    transfer.offset = mode == 1 ? 0 : SignedAt(word, 12, 9);
    transfer.step = mode & 1 ? SignedAt(word, 12, 9) : 0;
  }
  return transfer;
}

void AddTransfer(uint32_t word, StackEffect& effect) {
  const bool is_vector = (word >> 26 & 1) != 0;
  const bool is_pair = (word & 0x3a000000) == 0x28000000;
  if (!is_pair && (word & 0x3a000000) != 0x38000000) {
    if (!is_vector) Overwrite(RegisterAt(word, 0), effect);
    return;
  }
  Transfer transfer = is_pair ? PairTransfer(word, is_vector) : SingleTransfer(word);
  if (is_vector) transfer.registers.clear();
  const uint8_t base = RegisterAt(word, 5);
  for (const uint8_t number : transfer.registers) {
    if (transfer.loads && (!transfer.is_followed || number == base || number == kSpOrZero)) {
      Overwrite(number, effect);
    } else if (transfer.is_followed) {
      effect.moves.push_back({transfer.loads ? Move::kLoad : Move::kStore,
                              number == kSpOrZero ? kNoRegister : number, base, transfer.offset});
    }
    transfer.offset += 8;
  }
  if (transfer.step != 0) effect.moves.push_back({Move::kSet, base, base, transfer.step});
}

void AddMoves(uint32_t word, StackEffect& effect) {
  const uint8_t target = RegisterAt(word, 0);
  if ((word & 0xbf800000) == 0x91000000) {  // add or sub of a number, and so mov to or from sp
    const int64_t added = IsWholeAddition(word) ? AddedNumber(word) : -AddedNumber(word);
    effect.moves.push_back({Move::kSet, target, RegisterAt(word, 5), added});
  } else if ((word & 0xffe0ffe0) == 0xaa0003e0 && target != kSpOrZero &&
             RegisterAt(word, 16) != kSpOrZero) {  // mov
    effect.moves.push_back({Move::kSet, target, RegisterAt(word, 16), 0});
  } else if ((word & 0x3fe00000) == 0x0b200000 || (word & 0x7f800000) == 0x12000000) {
    // add or sub of a register, or `and` with a number, which may all write sp.
    effect.overwritten = uint64_t{1} << target;
  } else if ((word & 0x0a000000) == 0x08000000) {
    AddTransfer(word, effect);
  } else if ((word & 0x1c000000) == 0x10000000 || (word & 0x0e000000) == 0x0a000000) {
    Overwrite(target, effect);  // Any other arithmetic on general registers.
  }
}

}  // namespace

StackEffect StackEffectArm64(std::string_view code, uint64_t address) {
  const std::vector<FlowInstruction> decoded = DecodeFlowArm64(code.substr(0, 4), address);
  if (decoded.empty()) return {};
  const FlowInstruction& instruction = decoded.front();
  const auto word = LoadAt<uint32_t>(code, 0);
  StackEffect effect{.size = 4, .flow = StackEffect::kContinues, .target = instruction.target};
  // PLT stubs leave through x17.
  const bool calls_tail = word == 0xd61f0220;
  if (instruction.flow == FlowInstruction::kReturns || calls_tail) {
    const bool names_register = (word & 0xfffffc1f) == 0xd65f0000;
    effect.flow = StackEffect::kReturns;
    effect.moves.push_back({Move::kSet, kPc, names_register ? RegisterAt(word, 5) : kLink, 0});
  } else if (instruction.flow == FlowInstruction::kJumps) {
    effect.flow = instruction.taken_when == kAlways ? StackEffect::kJumps : StackEffect::kMayJump;
  } else if (IsDirectCall(word) || IsComputedCall(word)) {
    effect.flow = StackEffect::kCalls;
    if (IsDirectCall(word)) effect.target = address + SignedAt(word, 0, 26) * 4;
  } else if ((word & 0xffe0001f) == 0xd4000001) {  // svc
    effect.flow = StackEffect::kCallsKernel;
    Overwrite(0, effect);
  } else if (instruction.flow != FlowInstruction::kContinues) {
    effect.flow = StackEffect::kJumpsIndirectly;
    effect.moves.push_back({Move::kSet, kPc, kLink, 0});
  } else if (word >> 24 == 0xd4 || word >> 16 == 0) {  // brk, udf
    effect.flow = StackEffect::kStops;
  } else if (word == 0xd503201f) {
    effect.flow = StackEffect::kPads;
  } else {
    AddMoves(word, effect);
  }
  return effect;
}

std::vector<uint64_t> ReferencesArm64(std::string_view code, uint64_t address) {
  std::vector<uint64_t> targets;
  // An address is taken as its page, by adrp, to which the rest is then added.
  std::array<uint64_t, 32> pages{};
  for (size_t at = 0; at + 4 <= code.size(); at += 4) {
    const auto word = LoadAt<uint32_t>(code, at);
    if (IsDirectCall(word)) {
      targets.push_back(address + at + SignedAt(word, 0, 26) * 4);
    } else if ((word & 0x9f000000) == 0x90000000) {
      const int64_t distance = SignedAt(word, 5, 19) * 4 + (word >> 29 & 3);
      pages[RegisterAt(word, 0)] = ((address + at) / 4096 + distance) * 4096;
    } else if (IsWholeAddition(word) && pages[RegisterAt(word, 5)] != 0) {
      targets.push_back(std::exchange(pages[RegisterAt(word, 5)], 0) + AddedNumber(word));
    }
  }
  return targets;
}

std::optional<int64_t> FinalCallArm64(std::string_view code) {
  const auto word = LoadAt<uint32_t>(code, code.size() - 4);
  if (IsDirectCall(word)) return SignedAt(word, 0, 26) * 4 - 4;
  return IsComputedCall(word) ? std::optional<int64_t>(0) : std::nullopt;
}

}  // namespace tracerd::inline binary
