// What one instruction does to the general registers and the stack, as far as unwinding cares.
#pragma once

#include <absl/container/inlined_vector.h>

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "lib/binary/architecture.h"

namespace tracerd::inline binary {

struct StackEffect {
  enum Flow : uint8_t {
    kContinues,
    // Does nothing, and may only fill the room before the next function.
    kPads,
    kCalls,
    kCallsKernel,
    // A return or a tail call. `moves` leave the return address in the program counter.
    kReturns,
    kJumps,
    kMayJump,
    // A switch, or a tail call. Its moves are those of a return.
    kJumpsIndirectly,
    // A trap, or bytes that are no instruction.
    kStops,
  };

  // Sets a register to `base` + `offset`, or loads or stores it at that address.
  struct Move {
    enum Kind : uint8_t { kSet, kLoad, kStore };
    Kind kind;
    // The register. kNoRegister means that an untracked value is stored.
    uint8_t number;
    uint8_t base;
    int64_t offset;
  };

  uint8_t size = 0;
  Flow flow = kStops;
  // For kJumps, kMayJump and kCalls; 0 if it is computed.
  uint64_t target = 0;
  // In order.
  absl::InlinedVector<Move, 3> moves;
  // A bit for each register that gets some other value, after the moves.
  uint64_t overwritten = 0;
};

// The effect of the first instruction of `code`, which lies at `address`.
StackEffect StackEffectX86_64(std::string_view code, uint64_t address);
StackEffect StackEffectArm64(std::string_view code, uint64_t address);

// The addresses that `code` calls or takes, as candidates for function entries. Some are false
// matches.
std::vector<uint64_t> ReferencesX86_64(std::string_view code, uint64_t address);
std::vector<uint64_t> ReferencesArm64(std::string_view code, uint64_t address);

// If `code` ends with a call: the distance from that end to its target, or 0 for an indirect call.
std::optional<int64_t> FinalCallX86(std::string_view code);
std::optional<int64_t> FinalCallArm64(std::string_view code);

}  // namespace tracerd::inline binary
