// Makes a small program count as one whose names are slow to read.
#pragma once

#include "lib/base/units.h"
#include "tests/rig/rig.h"

namespace tracerd::rig {

// Returns a copy of `program` that has 20 MiB more of DWARF, compressed.
inline std::string WithSlowNames(TempDir& temp, const std::string& program) {
  const std::string padding = temp.Write("padding", std::string(20 * kMiB, '\0'));
  std::string copy = temp.Path("padded");
  OutputOf({"objcopy", "--add-section", ".debug_padding=" + padding, program, copy});
  OutputOf({"objcopy", "--compress-debug-sections", copy});
  return copy;
}

}  // namespace tracerd::rig
