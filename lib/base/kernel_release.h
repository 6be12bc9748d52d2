// Whether `release`, as `uname -r` prints it, is at least major.minor.
#pragma once

#include <charconv>
#include <string_view>
#include <utility>

namespace tracerd::inline base {

inline bool KernelIsAtLeast(std::string_view release, int major, int minor) {
  std::pair<int, int> version;
  const char* const end = release.data() + release.size();
  const char* const dot = std::from_chars(release.data(), end, version.first).ptr;
  if (dot != end) std::from_chars(dot + 1, end, version.second);
  return version >= std::pair(major, minor);
}

}  // namespace tracerd::inline base
