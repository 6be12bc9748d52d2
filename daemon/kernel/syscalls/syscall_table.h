// Every system call of this host's ABIs: its number, from the kernel's headers, and its signature.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "lib/base/status.h"

namespace tracerd::inline kernel_syscalls {

struct SyscallArgument {
  std::string_view name;
  // What it holds, such as "path" or "open_flags". The signatures' file lists them.
  std::string_view type;
  // The register that it starts in. A 64-bit value of a 32-bit call takes two.
  uint8_t place = 0;

  bool is_path() const { return type == "path"; }
};

struct Syscall {
  // As strace has it.
  std::string_view name;
  // The name of the native call that does the same, such as "mmap" for "mmap2".
  std::string_view native_name;
  // Its index in the BPF programs' arrays.
  uint16_t slot = 0;
  bool is_32_bit = false;
  std::vector<SyscallArgument> arguments;
  // "fd", "pointer" or "mode"; empty for a plain number.
  std::string_view result_type;
  // Without their '%'.
  std::vector<std::string_view> classes;
  // False where only the headers know the call. Its arguments are then the six registers.
  bool has_signature = false;

  // The argument's value, with the halves of a 64-bit one joined.
  uint64_t Value(const SyscallArgument& argument, const uint64_t* registers) const;
  bool executes() const { return name == "execve" || name == "execveat"; }
  bool forks() const { return name.starts_with("clone") || name.ends_with("fork"); }
  bool ends_thread() const { return name == "exit" || name == "exit_group"; }
};

// One for each slot. A number that no call has gives one with an empty name.
std::span<const Syscall> AllSyscalls();
const Syscall& SyscallNumbered(int64_t number, bool is_32_bit);

// The native call behind the tracepoints sys_enter_NAME and sys_exit_NAME; null if there is none.
const Syscall* SyscallOfTracepoint(std::string_view name);

// The calls that names, globs, and classes such as "%file" select. "!" before one leaves its calls
// out. With none, or only such, the rest are selected. A name also selects its 32-bit forms.
StatusOr<std::vector<const Syscall*>> SelectSyscalls(std::span<const std::string> patterns);

}  // namespace tracerd::inline kernel_syscalls
