// `perf record` keeps a copy of each file that has samples, so they outlast an upgrade or a
// rebuild.
#pragma once

#include <cstdlib>

#include "lib/base/status.h"
#include "lib/base/text.h"

namespace tracerd::inline reports::inline symbols {

// The path of perf's copy, whether or not there is one. `kind` is "elf", "vdso" or "kallsyms".
inline std::string InPerfCache(std::string_view build_id, std::string_view kind) {
  const char* chosen = std::getenv("PERF_BUILDID_DIR");
  const char* home = std::getenv("HOME");
  return fmt::format("{}/.build-id/{}/{}/{}",
                     chosen != nullptr ? chosen : fmt::format("{}/.debug", home ? home : ""),
                     HexBytes(build_id.substr(0, 1)), HexBytes(build_id.substr(1)), kind);
}

}  // namespace tracerd::inline reports::inline symbols
