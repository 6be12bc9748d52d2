// How to get from a frame to its caller's at one address: DWARF call frame information, evaluated
// for that address. A rule is safe to apply even if its content is untrusted.
#pragma once

#include <cstdint>
#include <vector>

#include "lib/binary/architecture.h"

namespace tracerd::inline binary {

// base + offset; or with `load`, the word at that address, plus `addend`.
struct RuleValue {
  // As a base: the canonical frame address (CFA), the stack pointer before the call.
  static constexpr uint8_t kFrameAddress = kRegisterCount;

  uint8_t base = kNoRegister;
  bool load = false;
  int32_t offset = 0;
  int32_t addend = 0;

  static RuleValue Of(uint8_t base, int32_t offset) { return {.base = base, .offset = offset}; }
  static RuleValue At(uint8_t base, int32_t offset) {
    return {.base = base, .load = true, .offset = offset};
  }
  bool operator==(const RuleValue&) const = default;
};

struct SavedRegister {
  uint8_t number = kNoRegister;
  RuleValue value;

  bool operator==(const SavedRegister&) const = default;
};

struct UnwindRule {
  enum Kind : uint8_t {
    kUnknown,
    // An entry point, or the start of a thread.
    kOutermost,
    kCall,
    // The "caller" was interrupted, and has every register restored.
    kSignal,
  };
  Kind kind = kUnknown;
  RuleValue frame_address;
  RuleValue return_address;
  // A preserved register that is not here is unchanged.
  std::vector<SavedRegister> saved;
  // The frame is the outermost if this register is 0, as in a thread that clone has just made.
  uint8_t outermost_if_zero = kNoRegister;

  bool operator==(const UnwindRule&) const = default;
};

// At a function's first instruction, or anywhere in a stub that leaves the stack alone.
UnwindRule RuleAtEntry(const Architecture& architecture);

}  // namespace tracerd::inline binary
