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
    // Or makes a tail call. Its moves leave the return address in the program counter.
    kReturns,
    kJumps,
    kMayJump,
    // A switch, or a tail call. Its moves are those of a return.
    kJumpsIndirectly,
    // A trap, or bytes that are no instruction.
    kStops,
  };

  // Between a register and `base` + `offset`, or the word at that address.
  struct Move {
    enum Kind : uint8_t { kSet, kLoad, kStore };
    Kind kind;
    // kNoRegister stores a value that is not followed.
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

// Of the instruction that `code` starts with, which lies at `address`.
StackEffect StackEffectX86_64(std::string_view code, uint64_t address);
StackEffect StackEffectArm64(std::string_view code, uint64_t address);

// The addresses that `code` calls or takes, among which are its functions. Some are neither.
std::vector<uint64_t> ReferencesX86_64(std::string_view code, uint64_t address);
std::vector<uint64_t> ReferencesArm64(std::string_view code, uint64_t address);

// If `code` ends with a call: how far from that end its target is, or 0 if it is computed.
std::optional<int64_t> FinalCallX86(std::string_view code);
std::optional<int64_t> FinalCallArm64(std::string_view code);

}  // namespace tracerd::inline binary
