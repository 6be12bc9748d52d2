// Finds the blob that holds an address of the code cache.
#pragma once

#include <string>

#include "lib/runtimes/jvm/layout.h"

namespace tracerd::inline runtimes::jvm {

struct Blob {
  uint64_t address = 0;
  uint64_t code = 0;
  uint64_t end = 0;
  // Such as "nmethod", "Interpreter" or "vtable chunks".
  std::string name;
  // 0 if its frames have no fixed size.
  uint32_t frame_bytes = 0;
  // The first address after the prologue.
  uint64_t frame_complete = 0;

  bool is_method() const { return name == "nmethod" || name == "native nmethod"; }
  bool Holds(uint64_t pc) const { return pc >= code && pc < end; }
};

std::optional<Blob> FindBlob(TargetMemory& memory, const Layout& layout, uint64_t pc);

// 0 if the blob at `address` has been freed.
uint64_t IdentityOfBlob(TargetMemory& memory, const Layout& layout, uint64_t address,
                        bool is_method);

}  // namespace tracerd::inline runtimes::jvm
