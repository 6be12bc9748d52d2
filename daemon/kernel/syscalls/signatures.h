// The names and types of the system calls' arguments, as text that syscall_table.cc reads.
#pragma once

#include <span>
#include <string_view>

namespace tracerd::inline kernel_syscalls {

// Calls are parted by ';' or a line end. Each is its name, and then any of these words:
//
//   count:size    an argument and its type
//   path          an argument whose name is its type
//   #pid  *buffer   an int; an address that is not followed
//   /3            that many arguments, which are shown as bare registers
//   =fd           the type of the result
//   ~mmap         the native call that does the same; alone, it also gives the arguments
//
// A call that is not listed, or is listed with no arguments, gets as many bare registers as the
// kernel declares for it.
//
// daemon/sources/syscalls/argument_types.cc says how each type is read and shown.
struct SignatureGroup {
  // The class of all its calls, if any. Those with a path or an fd are in "file" or "desc" too.
  std::string_view class_name;
  std::string_view calls;
};

std::span<const SignatureGroup> CommonSignatures();
// The calls whose arguments are otherwise on i386, and those that only it has. They have the class
// of their native call.
std::string_view I386Signatures();

}  // namespace tracerd::inline kernel_syscalls
