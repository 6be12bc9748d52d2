// What differs when the daemon itself runs in a container.
#pragma once

#include <string>

namespace tracerd::inline host {

// The host's files, for a daemon that is in the host's pid namespace and may trace its init.
inline constexpr char kHostRoot[] = "/proc/1/root";

// False also if either cannot be reached.
bool IsSameFile(const std::string& one, const std::string& other);

// Whether the daemon sees the host's processes, but has files of its own.
bool InContainerOfHostPids();

// A daemon that sees the host's processes must name their cgroups, and the host, as the host does.
// Kubernetes has no setting for that short of `privileged`. Call it before any thread starts.
// `doctor` reports a failure.
void JoinHostNamespaces();

}  // namespace tracerd::inline host
