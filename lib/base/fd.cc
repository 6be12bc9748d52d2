#include "lib/base/fd.h"

#include <dirent.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>

namespace tracerd::inline base {

void Fd::Reset(int fd) {
  if (fd_ >= 0) close(fd_);
  fd_ = fd;
}

StatusOr<Fd> OpenAt(int directory, const std::string& path, int flags, mode_t mode) {
  if (path.find('\0') != std::string::npos) return Invalid("a path cannot hold a NUL byte");
  Fd fd(TEMP_FAILURE_RETRY(openat(directory, path.c_str(), flags | O_CLOEXEC, mode)));
  if (!fd.valid()) return ErrnoError(errno, "cannot open {}", path);
  return fd;
}

StatusOr<Fd> Duplicate(int fd) {
  Fd copy(fcntl(fd, F_DUPFD_CLOEXEC, 3));
  if (!copy.valid()) return ErrnoError(errno, "cannot duplicate a file descriptor");
  return copy;
}

StatusOr<size_t> ReadUpTo(int fd, char* buffer, size_t size) {
  size_t done = 0;
  while (done < size) {
    const ssize_t got = TEMP_FAILURE_RETRY(read(fd, buffer + done, size - done));
    if (got < 0) return ErrnoError(errno, "cannot read");
    if (got == 0) break;
    done += got;
  }
  return done;
}

StatusOr<std::string> ReadAll(int fd, size_t limit) {
  std::string bytes;
  for (size_t step = 4096;; step = std::min(step * 2, size_t{1} << 20)) {
    const size_t start = bytes.size();
    bytes.resize(start + step);
    ASSIGN_OR_RETURN(const size_t got, ReadUpTo(fd, bytes.data() + start, step));
    bytes.resize(start + got);
    if (bytes.size() > limit) return Exhausted("longer than the limit of {} bytes", limit);
    if (got < step) return bytes;
  }
}

StatusOr<std::string> ReadFileAt(int directory, const std::string& path, size_t limit) {
  ASSIGN_OR_RETURN(const Fd fd, OpenAt(directory, path, O_RDONLY));
  auto bytes = ReadAll(fd.get(), limit);
  if (!bytes.ok()) return WithContext(bytes.status(), path);
  return bytes;
}

StatusOr<std::string> ReadLinkAt(int directory, const std::string& path) {
  char target[PATH_MAX];
  const ssize_t size = readlinkat(directory, path.c_str(), target, sizeof(target));
  if (size < 0) return ErrnoError(errno, "cannot read the link {}", path);
  return std::string(target, size);
}

Status WriteAll(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t wrote = TEMP_FAILURE_RETRY(write(fd, bytes.data(), bytes.size()));
    if (wrote < 0 && errno == EAGAIN) {
      // Another program that shares a terminal or pipe can make it non-blocking.
      pollfd writable{.fd = fd, .events = POLLOUT};
      poll(&writable, 1, -1);
    } else if (wrote < 0) {
      return ErrnoError(errno, "cannot write");
    } else {
      bytes.remove_prefix(wrote);
    }
  }
  return OkStatus();
}

Status WriteFile(const std::string& path, std::string_view bytes) {
  ASSIGN_OR_RETURN(const Fd fd, Open(path, O_WRONLY | O_CREAT | O_TRUNC));
  return WithContext(WriteAll(fd.get(), bytes), path);
}

StatusOr<std::vector<std::string>> ListDirectoryAt(int directory, const std::string& path) {
  ASSIGN_OR_RETURN(const Fd fd, OpenAt(directory, path, O_RDONLY | O_DIRECTORY));
  std::vector<std::string> names;
  alignas(dirent64) char buffer[32768];
  while (const ssize_t size = getdents64(fd.get(), buffer, sizeof(buffer))) {
    if (size < 0) return ErrnoError(errno, "cannot list {}", path);
    for (ssize_t at = 0; at < size;) {
      const auto* entry = reinterpret_cast<const dirent64*>(buffer + at);
      const std::string_view name = entry->d_name;
      if (name != "." && name != "..") names.emplace_back(name);
      at += entry->d_reclen;
    }
  }
  std::sort(names.begin(), names.end());
  return names;
}

std::string ProgramDirectory() {
  const std::string path = ReadLinkAt(AT_FDCWD, "/proc/self/exe").value_or("./");
  return path.substr(0, path.rfind('/'));
}

}  // namespace tracerd::inline base
