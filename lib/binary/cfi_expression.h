// Reduces the DWARF expressions in call frame information to RuleValues. That covers what
// toolchains write: PLT stubs, signal frames, realigned stacks and hand-written cryptography.
#pragma once

#include <elfutils/libdw.h>

#include <optional>
#include <span>

#include "lib/binary/unwind_rule.h"

namespace tracerd::inline binary {

// A rule is for one address, so the program counter is a constant. Expressions test only its low
// bits, which loading leaves alone.
struct ExpressionContext {
  uint8_t program_counter;
  uint64_t address;
  // If not null, *address_matters is set when the expression reads the program counter.
  bool* address_matters = nullptr;
};

// The value that the expression computes; nothing if a RuleValue cannot hold it.
std::optional<RuleValue> ReduceValue(std::span<const Dwarf_Op> operations,
                                     const ExpressionContext& context);
// The content of the place that the expression describes.
std::optional<RuleValue> ReduceLocation(std::span<const Dwarf_Op> operations,
                                        const ExpressionContext& context);

}  // namespace tracerd::inline binary
