// Where one build of V8 keeps things. Most comes from the v8dbg_* constants that Node exports for
// debuggers. What those leave out is known for each release.
#pragma once

#include <string>

#include "lib/runtimes/v8/questions.h"

namespace tracerd::inline runtimes {

// Offsets are in bytes from an object's start.
struct V8Layout {
  // The same in every supported release.
  static constexpr uint32_t kMapInstanceType = 12;
  static constexpr uint32_t kArrayLength = 8;
  static constexpr uint32_t kArrayData = 16;
  static constexpr uint32_t kSharedData = 8;

  // Such as "Node 20 (V8 11.3)".
  std::string version;
  bool is_arm64 = false;
  V8Facts facts;

  struct Types {
    uint32_t first_closure = 0, last_closure = 0;
    uint32_t shared = 0, scope_info = 0, script = 0, debug_info = 0;
    uint32_t bytecode = 0, interpreter_data = 0, code = 0;
    // The object that holds instructions: an InstructionStream, or before V8 11 the Code itself.
    uint32_t instructions = 0;
    uint32_t byte_array = 0, trusted_byte_array = 0;
    // Such as `undefined`.
    uint32_t oddball = 0;
  } types;

  uint32_t shared_name_or_scope = 0;
  uint32_t script_source = 0, script_name = 0;
  uint32_t scope_local_count = 0, scope_locals = 0;
  // 0 where the function's start follows its names.
  uint32_t scope_start_position = 0;
  // Before V8 13 the flags are a Smi, which is in the upper half of the word.
  uint32_t scope_flags = 0;

  uint32_t bytecode_positions = 0, bytecode_data = 0;
  // The size of each bytecode, for each of three widths of operand. Empty if it is not exported.
  std::string bytecode_sizes;

  uint32_t instructions_start = 0;
  uint32_t code_data = 0, code_positions = 0, code_flags = 0, code_size = 0;
  // Optimised code has the kinds above the baseline compiler's.
  uint32_t baseline_kind = 0;
  // Set where Maglev's code can be read.
  std::optional<uint32_t> maglev_kind;
  // Indexes in the deoptimisation data of optimised code.
  uint32_t literals_index = 0, shared_index = 0, inlinings_index = 0;
  bool shared_is_wrapped = false;
};

// Fails for a release or a kind of build that is not known.
StatusOr<V8Layout> ReadV8Layout(const ElfFile& elf);

}  // namespace tracerd::inline runtimes
