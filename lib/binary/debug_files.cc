#include "lib/binary/debug_files.h"

#include <fmt/format.h>

#include "lib/base/text.h"

namespace tracerd::inline binary {

std::vector<std::string> DebugFileCandidates(const DebugReference& reference,
                                             std::string_view referrer,
                                             const std::vector<std::string>& debug_directories) {
  std::vector<std::string> paths;
  if (reference.build_id.size() >= 2) {
    const std::string hex = HexBytes(reference.build_id);
    for (const std::string& directory : debug_directories) {
      paths.push_back(
          fmt::format("{}/.build-id/{}/{}.debug", directory, hex.substr(0, 2), hex.substr(2)));
    }
  }
  const std::string& link = reference.link;
  const size_t slash = referrer.rfind('/');
  const std::string_view folder = slash == std::string_view::npos ? "." : referrer.substr(0, slash);
  if (link.empty()) return paths;
  if (reference.is_supplement) {
    paths.push_back(link.starts_with('/') ? link : fmt::format("{}/{}", folder, link));
  } else if (link.find('/') == std::string::npos) {
    paths.push_back(fmt::format("{}/{}", folder, link));
    paths.push_back(fmt::format("{}/.debug/{}", folder, link));
    for (const std::string& directory : debug_directories) {
      if (referrer.starts_with('/'))
        paths.push_back(fmt::format("{}{}/{}", directory, folder, link));
      paths.push_back(fmt::format("{}/{}", directory, link));
    }
  }
  // A link may have the binary's own name, meaning the file of that name in a debug directory.
  std::erase(paths, referrer);
  return paths;
}

}  // namespace tracerd::inline binary
