// A file of /proc or of a cgroup, read in one call and with no allocation, since a reading takes
// thousands. It is empty if it cannot be read.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <string>
#include <string_view>

#include "lib/base/fd.h"

namespace tracerd::sources::usage {

class SmallFile {
 public:
  SmallFile(int folder, const std::string& path) {
    const Fd file(openat(folder, path.c_str(), O_RDONLY | O_CLOEXEC));
    if (file.valid()) size_ = std::max<ssize_t>(read(file.get(), bytes_, sizeof(bytes_)), 0);
  }

  std::string_view text() const { return {bytes_, size_}; }

  // These give 0 for a number that is not there.
  uint64_t NumberAt(size_t word) const {
    size_t at = 0;
    for (; word > 0 && at < size_; ++at) word -= bytes_[at] == ' ';
    return NumberFrom(at);
  }
  uint64_t NumberAfter(std::string_view key) const {
    const size_t at = text().find(key);
    return at == std::string_view::npos ? 0 : NumberFrom(at + key.size());
  }

 private:
  uint64_t NumberFrom(size_t at) const {
    uint64_t number = 0;
    std::from_chars(bytes_ + at, bytes_ + size_, number);
    return number;
  }

  char bytes_[1024];
  size_t size_ = 0;
};

}  // namespace tracerd::sources::usage
