// The rows of a syscalls source.
//
// A call's schema is named after it. After the task come the context fields duration_ns, state,
// result, errno, error, result_file, stack, unread and cut; then its arguments. An argument's
// `c_type` says how to show it, and an fd is followed by the context field "NAME.file".
#pragma once

#include <cstdint>
#include <string_view>

namespace tracerd::inline stream {

inline constexpr std::string_view kSyscallType = "syscall";
// Deltas over an interval, with the fields name, calls, errors and total_ns.
inline constexpr std::string_view kSyscallCountType = "syscall_count";

// The most that a spec can ask for of a call's data.
inline constexpr uint64_t kMaxSyscallDataBytes = 4096;

// The field `state`.
enum SyscallState : uint64_t {
  kSyscallReturned,
  // The thread exited, or its exec ended the caller's access.
  kSyscallNeverReturned,
  // It has not returned yet, and another row will follow.
  kSyscallBlocked,
  // It had not returned when the session ended or paused.
  kSyscallUnfinished,
};

// The field `duration_ns` of a call whose entry was not seen.
inline constexpr uint64_t kUnknownDuration = UINT64_MAX;

// Values of `c_type`. Any other argument is a number, or text in strace's notation; if that text is
// empty, the call does not use the argument.
//
// The next two are the program's own bytes. For them, `unread` has the argument's bit if the field
// holds an address as text instead, and `cut` has it if only the start is given.
inline constexpr std::string_view kStringArgument = "string";
// Each string ends with a NUL.
inline constexpr std::string_view kStringsArgument = "strings";

// The schema property "result" is "pointer" or "mode" where the result is not a plain number.
inline constexpr std::string_view kResultProperty = "result";

}  // namespace tracerd::inline stream
