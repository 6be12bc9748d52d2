// The cgroup v2 hierarchy. A path is from its root, and starts with a slash.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "lib/base/fd.h"

namespace tracerd::inline host {

// Where it is mounted.
StatusOr<std::string> CgroupMount();

// "system.slice", "/system.slice" and "/sys/fs/cgroup/system.slice" all give "/system.slice".
StatusOr<std::string> CgroupPath(std::string_view text);
StatusOr<Fd> OpenCgroup(const std::string& path);
bool CgroupWasRemoved(int directory);

// Every cgroup's path, by its id.
std::map<uint64_t, std::string> ListCgroups();
// Those of an open cgroup, and of all below it.
std::vector<pid_t> ListCgroupThreads(int directory);

// By its name or an alias; one without a type is a service. NotFound while the unit is not running.
StatusOr<std::string> FindUnitCgroup(std::string_view unit);
// By a container's id or the start of it, as Docker, Podman, containerd and CRI-O name cgroups.
StatusOr<std::string> FindContainerCgroup(std::string_view id);

}  // namespace tracerd::inline host
