// Positions in code from Maglev, V8's quick optimiser, which writes no table of them. But each of
// its calls and checks can leave the code through an exit, and each exit has a position.
#pragma once

#include <cstdint>
#include <string_view>

#include "lib/runtimes/v8/positions.h"

namespace tracerd::inline runtimes {

// In the formats of V8 13.6.
struct V8MaglevCode {
  bool is_arm64 = false;
  std::string_view instructions;
  std::string_view safepoints;
  std::string_view relocations;
  // Each is a position, then the callee's index among the literals.
  std::string_view inlinings;
};

inline constexpr uint64_t kV8InliningBytes = 16;

// Exact at a call or a check. Between two of those it is in the innermost function that has both.
V8Position V8MaglevPositionAt(const V8MaglevCode& code, uint32_t code_offset);

}  // namespace tracerd::inline runtimes
