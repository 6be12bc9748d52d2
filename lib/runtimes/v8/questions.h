// What the daemon asks the decoder of V8, the engine of Node, and what the answers mean.
//
// All of V8's code keeps frame pointers. The word below a frame's record is either a small number,
// which marks one of V8's own frames, or a context. In the second case the frame is a function's:
//
//   fp - 16   the JSFunction, or closure. It points to a SharedFunctionInfo, which all closures of
//             one piece of source share, and which leads to the name and the Script.
//   fp - 32   in the interpreter: the BytecodeArray
//   fp - 40   in the interpreter: the offset in it
//
// A closure is often young, so the collector moves or frees it within milliseconds. The other
// objects are old, and stay in place until they die or their page is compacted.
#pragma once

#include <bit>
#include <cstdint>

#include "lib/runtimes/decoder.h"
#include "lib/runtimes/v8/capture_format.h"

namespace tracerd::inline runtimes {

// A pointer to an object has this added. A small integer (Smi) is in the upper half of its word.
inline constexpr uint64_t kV8ObjectTag = 1;
constexpr bool IsV8Object(uint64_t word) { return word % 8 == kV8ObjectTag && word >> 48 == 0; }
constexpr std::optional<int32_t> V8Smi(uint64_t word) {
  if (static_cast<uint32_t>(word) != 0) return std::nullopt;
  return static_cast<int32_t>(word >> 32);
}

// The words of the answer to kV8FactsQuestion.
struct V8Facts {
  // The builtins are V8's own machine code, such as the interpreter. These are offsets in the file.
  uint64_t builtins_start = 0;
  uint64_t builtins_end = 0;
  // A bit for each marker of the frames by which C++ calls JavaScript, and of compiled regular
  // expressions.
  uint64_t entry_markers = 0;
  uint64_t regexp_markers = 0;
  v8_settings frames{};
};
using V8FactWords = std::array<uint64_t, sizeof(V8Facts) / sizeof(uint64_t)>;
inline constexpr RuntimeQuestion kV8FactsQuestion = {};

// Tells a function from a later one at the same address: V8 never uses a script's id again.
constexpr uint64_t V8Identity(uint32_t script_id, uint32_t literal_id) {
  return uint64_t{script_id} << 32 | literal_id;
}

// Asks for the functions of one frame.
struct V8FrameQuestion {
  enum Flag : uint32_t {
    kIsFrame = 1,
    // The frame runs generated code, and not a builtin.
    kIsCompiled = 2,
    // `function` and `identity` were read at the time of the sample.
    kIsCaptured = 4,
    // So was the code in `detail`.
    kHasCodeBytes = 8,
    // The code was interrupted, perhaps before it made its frame or after it left it. `function`
    // would then be its caller.
    kMayLackFrame = 16,
    // The frame's marker says so. Nothing else is set.
    kIsRegExp = 32,
  };

  // With kIsCompiled an address in the code, and otherwise what the bytecode's slot holds.
  uint64_t place = 0;
  // With kIsCaptured the SharedFunctionInfo, and otherwise the closure.
  uint64_t function = 0;
  uint64_t identity = 0;
  // The four aligned bytes of code at `place`, or without kIsCompiled the bytecode offset.
  uint32_t detail = 0;
  uint32_t flags = kIsFrame;

  bool Has(Flag flag) const { return (flags & flag) != 0; }
  RuntimeQuestion Words() const { return std::bit_cast<RuntimeQuestion>(*this); }
};

// The function of the one frame that answers for a compiled pattern.
inline constexpr char kV8RegExpName[] = "(regular expression)";

// The one word of the answer to a V8FrameQuestion: why its frames are right. Later is better.
enum class V8Evidence : uint8_t {
  kNone,
  // The function is known, but its code is not, so inlined functions and the line are missing.
  kFunctionOnly,
  // The function does not confirm the code, but an earlier sample did, and the code still lives.
  kSeenBefore,
  // The code belongs to the frame's function.
  kConfirmed,
};

}  // namespace tracerd::inline runtimes
