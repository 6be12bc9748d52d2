// V8's tables from a place in code to a place in the source.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace tracerd::inline runtimes {

struct V8Position {
  // In characters from the script's start.
  std::optional<uint32_t> offset;
  // Set if the place is in an inlined function: an index into the code's table of inlinings.
  std::optional<uint32_t> inlining;

  static V8Position FromBits(uint64_t bits);
};

// Looks up an offset in bytecode or optimised code in its source position table.
V8Position V8PositionAt(std::string_view table, int64_t code_offset);

// The offset of the bytecode that baseline code runs at `code_offset`. `table` has the size of the
// prologue, and then that of each bytecode's machine code. `sizes` is V8Layout::bytecode_sizes.
std::optional<uint32_t> V8BytecodeOffsetAt(std::string_view table, std::string_view bytecode,
                                           std::string_view sizes, uint64_t code_offset);

}  // namespace tracerd::inline runtimes
