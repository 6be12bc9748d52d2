// Gives a SharedFunctionInfo its name, its file, and the line of a position in it.
#pragma once

#include <absl/container/flat_hash_map.h>

#include "lib/runtimes/v8/heap.h"

namespace tracerd::inline runtimes {

// The V8Identity of the function that is now at this address. Nothing if it is no function.
std::optional<uint64_t> V8IdentityOf(V8Heap& heap, uint64_t shared);
// Such as Array's forEach. It has no script.
bool IsV8Builtin(V8Heap& heap, uint64_t shared);

class V8Functions {
 public:
  // Without `position`, the line is the one on which the function starts. A builtin has no file,
  // and may have no name.
  std::optional<ManagedFrame> Describe(V8Heap& heap, uint64_t shared,
                                       std::optional<uint32_t> position);

 private:
  struct Script {
    std::string file;
    int32_t first_line = 0;
    // The offset at which each line starts. Empty if the source cannot be read.
    std::vector<uint32_t> line_starts;
  };

  // Null if it cannot be read.
  const Script* FindScript(V8Heap& heap, uint64_t script);

  // By address and id.
  absl::flat_hash_map<std::pair<uint64_t, uint64_t>, Script> scripts_;
  size_t script_bytes_ = 0;
};

}  // namespace tracerd::inline runtimes
