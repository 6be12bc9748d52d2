// Instances and probes outlive a crash, so each carries the name of the daemon that made it:
// tracerd_PID_TOKEN. While it lives, a daemon holds a lock on byte TOKEN of a file in tracefs.
// Every mount of tracefs shows that lock, in any pid or mount namespace, and it ends with its
// holder.
#pragma once

#include <string>
#include <string_view>

#include "lib/base/fd.h"

namespace tracerd::inline tracefs {

// This daemon's name, which is also the group of its probes.
StatusOr<std::string> OwnerName();
// A new unique name: OwnerName() plus a number.
StatusOr<std::string> NewOwnedName();

// Whether `name` came from OwnerName or NewOwnedName, in any daemon.
bool IsOwnedName(std::string_view name);
// Whether `name` belongs to a daemon that is known to be dead.
bool IsOrphanName(std::string_view name);

// The file that holds the locks. flock() on it is the graph lease, and does not affect them.
StatusOr<Fd> OpenLockFile();

}  // namespace tracerd::inline tracefs
