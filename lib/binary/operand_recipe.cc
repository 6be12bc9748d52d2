#include "lib/binary/operand_recipe.h"

#include <elf.h>

#include <algorithm>
#include <utility>

#include "lib/binary/control_flow.h"

namespace tracerd::inline binary {
namespace {

// A loop's branch, with the counting and comparing before it, can end in the same cycle as a slow
// access that precedes them.
constexpr int kMaxLoopControlInstructions = 4;

using Flow = std::vector<FlowInstruction>;

// The instructions of `code`, decoded so that one of them ends or starts at `offset`.
Flow DecodeAround(uint16_t machine, std::string_view code, size_t offset) {
  const auto decode = machine == EM_X86_64 ? DecodeFlowX86_64 : DecodeFlowArm64;
  // x86 decoding that starts inside an instruction soon falls into step, or else fails.
  for (size_t start = 0; start < std::min(offset + 1, kMaxInstructionBytes); ++start) {
    Flow flow = decode(code.substr(start), start);
    const auto touches = [&](const FlowInstruction& each) {
      return each.address == offset || each.address + each.size == offset;
    };
    if (std::ranges::any_of(flow, touches)) return flow;
  }
  return {};
}

// Whether `jump` closes a loop. Cold code placed after a function's return also jumps backwards,
// but is no loop.
bool EndsLoop(const Flow& flow, const FlowInstruction& jump) {
  if (jump.flow != FlowInstruction::kJumps || jump.target > jump.address) return false;
  return jump.taken_when != kAlways || std::ranges::none_of(flow, [&](const FlowInstruction& each) {
           return each.flow == FlowInstruction::kReturns && each.address >= jump.target &&
                  each.address < jump.address;
         });
}

// Whether `jump` leads from outside into the middle of a loop, as to a test at its bottom.
bool EntersLoop(const Flow& flow, const FlowInstruction& jump) {
  return std::ranges::any_of(flow, [&](const FlowInstruction& end) {
    return end.flow == FlowInstruction::kJumps && jump.address < end.target &&
           end.target < jump.target && jump.target <= end.address && EndsLoop(flow, end);
  });
}

// The instruction that runs just before the one at `offset`, in all of a loop's rounds but the
// first. Null if there are several ways there.
const FlowInstruction* FindPredecessor(const Flow& flow, size_t offset) {
  const FlowInstruction* above = nullptr;
  const FlowInstruction* loop_end = nullptr;
  bool has_other_way = false;
  for (const FlowInstruction& each : flow) {
    if (each.flow == FlowInstruction::kContinues && each.address + each.size == offset) {
      above = &each;
    }
    if (each.flow != FlowInstruction::kJumps || each.target != offset) continue;
    if (!EndsLoop(flow, each)) {
      has_other_way = has_other_way || !EntersLoop(flow, each);
    } else if (std::exchange(loop_end, &each) != nullptr) {
      return nullptr;
    }
  }
  if (loop_end != nullptr) return loop_end;
  return has_other_way ? nullptr : above;
}

// The access that ended last, for the registers as they are at `offset`.
std::optional<OperandRecipe> FindLastAccess(uint16_t machine, std::string_view code,
                                            size_t offset) {
  const auto decode = machine == EM_X86_64 ? DecodeAccessX86_64 : DecodeAccessArm64;
  const Flow flow = DecodeAround(machine, code, offset);
  const FlowInstruction* previous = FindPredecessor(flow, offset);
  const bool at_loop_head = previous != nullptr && previous->flow == FlowInstruction::kJumps;
  uint64_t changed = 0;
  for (int left = at_loop_head ? kMaxLoopControlInstructions : 0; previous != nullptr; --left) {
    InstructionAccess access = decode(code.substr(previous->address));
    if (std::optional<OperandRecipe>& recipe = access.after) {
      if (recipe->base == (machine == EM_X86_64 ? kX86_64 : kArm64).program_counter) {
        recipe->displacement += static_cast<int64_t>(previous->address + previous->size - offset);
      } else if (recipe->NeedsAnyOf(changed)) {
        break;
      }
      return recipe;
    }
    if (left == 0 || !access.changes_only || previous->address == offset) break;
    changed |= *access.changes_only;
    previous = FindPredecessor(flow, previous->address);
  }
  return std::nullopt;
}

}  // namespace

std::optional<OperandRecipe> FindOperandRecipe(uint16_t machine, std::string_view code,
                                               size_t offset) {
  if ((machine != EM_X86_64 && machine != EM_AARCH64) || offset >= code.size()) return std::nullopt;
  const auto decode = machine == EM_X86_64 ? DecodeAccessX86_64 : DecodeAccessArm64;
  const InstructionAccess sampled = decode(code.substr(offset));
  if (sampled.repeats) return sampled.before;
  const std::optional<OperandRecipe> last = FindLastAccess(machine, code, offset);
  return last ? last : sampled.before;
}

}  // namespace tracerd::inline binary
