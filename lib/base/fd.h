// Owned file descriptors, and whole-file reads and writes.
#pragma once

#include <fcntl.h>

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "lib/base/status.h"

namespace tracerd::inline base {

class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(other.Release()) {}
  Fd& operator=(Fd&& other) noexcept {
    Reset(other.Release());
    return *this;
  }
  ~Fd() { Reset(); }

  int get() const { return fd_; }
  bool valid() const { return fd_ >= 0; }
  int Release() { return std::exchange(fd_, -1); }
  void Reset(int fd = -1);

 private:
  int fd_ = -1;
};

inline constexpr size_t kDefaultReadLimit = size_t{64} << 20;

// O_CLOEXEC is always added.
StatusOr<Fd> OpenAt(int directory, const std::string& path, int flags, mode_t mode = 0666);
inline StatusOr<Fd> Open(const std::string& path, int flags = O_RDONLY, mode_t mode = 0666) {
  return OpenAt(AT_FDCWD, path, flags, mode);
}
StatusOr<Fd> Duplicate(int fd);

// Reads to the end of the file, which may be a /proc file of unknown size. Fails if it is longer
// than `limit`.
StatusOr<std::string> ReadAll(int fd, size_t limit = kDefaultReadLimit);
StatusOr<std::string> ReadFileAt(int directory, const std::string& path,
                                 size_t limit = kDefaultReadLimit);
inline StatusOr<std::string> ReadFile(const std::string& path, size_t limit = kDefaultReadLimit) {
  return ReadFileAt(AT_FDCWD, path, limit);
}
// Fills `buffer` unless the file ends first; returns how many bytes were read.
StatusOr<size_t> ReadUpTo(int fd, char* buffer, size_t size);
StatusOr<std::string> ReadLinkAt(int directory, const std::string& path);

Status WriteAll(int fd, std::string_view bytes);
// Creates or truncates.
Status WriteFile(const std::string& path, std::string_view bytes);

// Sorted names, without "." and "..".
StatusOr<std::vector<std::string>> ListDirectoryAt(int directory, const std::string& path);
inline StatusOr<std::vector<std::string>> ListDirectory(const std::string& path) {
  return ListDirectoryAt(AT_FDCWD, path);
}

// The folder that holds the running program.
std::string ProgramDirectory();

}  // namespace tracerd::inline base
