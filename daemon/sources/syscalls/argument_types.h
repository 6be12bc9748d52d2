// How each type of argument in the calls' signatures is read, and how it is shown.
#pragma once

#include <functional>

#include "daemon/sources/syscalls/argument.h"

namespace tracerd::sources::syscalls {

struct ArgumentType {
  enum Form {
    // An int; a long; a number without a sign; the same in 32 bits; an address.
    kInt,
    kLong,
    kSize,
    kUnsigned,
    kPointer,
    // A number, and the file that it refers to.
    kFd,
    // The same, or AT_FDCWD.
    kDirectoryFd,
    // The bytes of its first capture.
    kString,
    kStrings,
    // What `append` writes.
    kText,
  };
  Form form = kText;
  // It writes nothing for an argument that this use of the call ignores.
  std::function<void(std::string& text, const Argument& argument)> append;
  std::vector<syscall_capture> captures;
};

struct CaptureOptions {
  // How much to copy of what a call reads or writes.
  uint16_t data_bytes = 0;
  // Filters drop most calls, so only what is gone by the exit is copied at the entry.
  bool is_filtered = false;
};

// Nothing if the signature names a type that does not exist.
std::optional<ArgumentType> TypeOf(const Syscall& call, const SyscallArgument& argument,
                                   const CaptureOptions& options);

}  // namespace tracerd::sources::syscalls
