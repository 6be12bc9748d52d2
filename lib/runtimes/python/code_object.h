// Reads a code object from a process's memory.
#pragma once

#include <optional>
#include <string>

#include "lib/runtimes/python/capture_format.h"
#include "lib/runtimes/target_memory.h"

namespace tracerd::inline runtimes::python {

struct CodeObject {
  // In UTF-8. The name is qualified from 3.11.
  std::string name;
  std::string file;
  std::string line_table;
  uint32_t first_line = 0;
  // As bpf/capture/python.h computes it.
  uint64_t fingerprint = 0;
};

// Nothing if what lies at `address` is no code object. `unread_texts` is as in a fingerprint.
std::optional<CodeObject> ReadCodeObject(TargetMemory& memory, const python_layout& layout,
                                         uint64_t address, uint64_t unread_texts = 0);

}  // namespace tracerd::inline runtimes::python
