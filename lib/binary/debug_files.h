// Where a binary's separate debug files may be.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tracerd::inline binary {

struct DebugReference {
  // Raw bytes. Either may be empty.
  std::string build_id;
  // From .gnu_debuglink, a file's name; from .gnu_debugaltlink, a path.
  std::string link;
  bool is_supplement = false;
};

// The paths to try, best first. `referrer` is the path of the file that holds the reference.
std::vector<std::string> DebugFileCandidates(const DebugReference& reference,
                                             std::string_view referrer,
                                             const std::vector<std::string>& debug_directories);

}  // namespace tracerd::inline binary
