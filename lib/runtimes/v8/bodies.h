// What a frame runs: whose it is, and where in the source it has got to.
#pragma once

#include <vector>

#include "lib/runtimes/v8/code_finder.h"

namespace tracerd::inline runtimes {

// Bytecode in the interpreter, or generated code. Both are 0 if neither was found.
struct V8Body {
  uint64_t bytecode = 0;
  V8Code code;
  // Of the instruction that is running, in either.
  int64_t offset = 0;

  uint64_t object() const { return bytecode != 0 ? bytecode : code.object; }
};

struct V8Place {
  uint64_t shared = 0;
  std::optional<uint32_t> position;
};

bool IsV8RegExp(V8Heap& heap, const V8Body& body);
bool V8Owns(V8Heap& heap, uint64_t shared, const V8Body& body);
// The places in the functions that are inlined there, innermost first, and then that in `shared`.
std::vector<V8Place> V8PlacesIn(V8Heap& heap, uint64_t shared, const V8Body& body);

}  // namespace tracerd::inline runtimes
