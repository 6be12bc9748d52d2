// A program or library that a caller names as the place for probes.
#pragma once

#include <string>
#include <vector>

#include "daemon/stacks/symbolizer.h"
#include "lib/binary/names.h"

namespace tracerd::inline stacks {

class UserBinary {
 public:
  // `name` is the PATH of PATH:FUNC, as process `pid` sees it (0: the daemon's root), and is opened
  // with the caller's rights. Without a slash it may also be a library ("libc", "libssl.so.3") or
  // a program ("bash"): one that the process has mapped, or else the system's.
  // `symbolizer` must outlive the result.
  static StatusOr<UserBinary> Open(Symbolizer& symbolizer, const Caller& caller, pid_t pid,
                                   const std::string& name);
  // A file that is open already, which process `pid` knows as `path`.
  static StatusOr<UserBinary> FromFd(Symbolizer& symbolizer, pid_t pid, Fd fd,
                                     const std::string& path);

  // Where it was found, as the process sees it.
  const std::string& path() const { return path_; }
  // path() with symbolic links resolved, as /proc/PID/maps gives it.
  const std::string& real_path() const;
  // Its device and inode.
  std::pair<uint64_t, uint64_t> id() const { return id_; }
  uint64_t bytes() const { return bytes_; }
  // For fstat, and to give the kernel as /proc/self/fd/N.
  int fd() const;
  // For Symbolizer::AddFrame and Symbolizer::Ask.
  const CodeFileRef& file() const { return file_; }
  Symbolizer& symbolizer() const { return *symbolizer_; }

  // Go moves its stacks, so a return probe would crash a Go program.
  bool is_go() const;
  // EM_X86_64, EM_AARCH64...
  uint16_t machine() const;

  // As Binary::FindFunctions. Every offset is checked to be inside the file.
  StatusOr<FunctionMatches> FindFunctions(std::string_view pattern) const;
  // NotFound if no function covers it.
  StatusOr<FunctionInfo> FunctionAtOffset(uint64_t file_offset) const;
  StatusOr<std::vector<UsdtProbe>> UsdtProbes() const;
  // Where its code starts in the file, if it is a program that could move that code to other
  // memory.
  std::optional<uint64_t> MovableCodeOffset() const;

 private:
  static StatusOr<UserBinary> OpenPath(Symbolizer& symbolizer, const Caller& caller, pid_t pid,
                                       const std::string& path);
  UserBinary(Symbolizer& symbolizer, std::string path, CodeFileRef file)
      : symbolizer_(&symbolizer), path_(std::move(path)), file_(std::move(file)) {}

  Status CheckInside(uint64_t offset, uint64_t size) const;

  Symbolizer* symbolizer_;
  std::string path_;
  CodeFileRef file_;
  std::pair<uint64_t, uint64_t> id_;
  uint64_t bytes_ = 0;
};

}  // namespace tracerd::inline stacks
