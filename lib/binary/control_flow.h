// Machine code, decoded as far as is needed to choose safe places for probes.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace tracerd::inline binary {

// A condition is a truth table: bit i says whether it holds when the CPU's flags, packed into five
// bits, are i. x86-64 packs OF SF ZF PF CF from the top down, and arm64 N Z C V.
inline constexpr uint32_t kAlways = 0xffffffff;
// The condition depends on more than the flags.
inline constexpr uint32_t kUnknownCondition = 0;

struct FlowInstruction {
  enum Flow : uint8_t {
    // Includes calls, since they return to the next instruction.
    kContinues,
    kReturns,
    kJumps,
    // Through a register or memory, and so perhaps a tail call.
    kJumpsIndirectly,
    // Through the table of a switch, and so within its function.
    kSwitches,
  };

  uint64_t address = 0;
  uint8_t size = 0;
  Flow flow = kContinues;
  // For kJumps.
  uint64_t target = 0;
  uint32_t taken_when = kAlways;
  // The kernel can step over it safely.
  bool probeable = true;
  // It changes no general register, so a probe on the next instruction sees the same call.
  bool inert = false;
  // A target mark for indirect branches. The instruction after it is usually cheaper to probe.
  bool is_landing_pad = false;
  // The kernel emulates this instruction under a uprobe. Others are single-stepped, which takes a
  // second trap.
  bool emulated = false;
};

// Each decodes from the start of `code` to its end, or up to the first bytes that are not valid.
std::vector<FlowInstruction> DecodeFlowX86_64(std::string_view code, uint64_t address);
std::vector<FlowInstruction> DecodeFlowArm64(std::string_view code, uint64_t address);

}  // namespace tracerd::inline binary
