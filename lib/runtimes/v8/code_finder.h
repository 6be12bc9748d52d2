// Finds the Code object of an address in generated code. A closure cannot be asked for it: it does
// not point to code that was entered in the middle of a loop, or that has since been replaced.
#pragma once

#include <absl/container/btree_set.h>

#include "lib/runtimes/v8/heap.h"

namespace tracerd::inline runtimes {

struct V8Code {
  uint64_t object = 0;
  // The address of the first instruction.
  uint64_t start = 0;
};

class V8CodeFinder {
 public:
  std::optional<V8Code> Find(V8Heap& heap, uint64_t address);

 private:
  // Where headers were found before. Each is checked again when it is used.
  absl::btree_set<uint64_t, std::greater<>> headers_;
};

}  // namespace tracerd::inline runtimes
