// The capabilities that a process may hold, and still be a plain user's own.
#pragma once

#include <linux/capability.h>

#include <cstdint>

namespace tracerd::inline policy {

// From systemd 254, every process of a desktop login holds this one. It only allows timers that
// wake the machine. It is a constant, since a caller can fake their own set in a user namespace.
inline constexpr uint64_t kLoginCapabilities = uint64_t{1} << CAP_WAKE_ALARM;

}  // namespace tracerd::inline policy
