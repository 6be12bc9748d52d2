// The cgroup v2 hierarchy. A path is from its root, and starts with a slash.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "lib/base/fd.h"

namespace tracerd::inline host {

// The mount point of the hierarchy.
StatusOr<std::string> CgroupMount();

// "system.slice", "/system.slice" and "/sys/fs/cgroup/system.slice" all give "/system.slice".
StatusOr<std::string> CgroupPath(std::string_view text);
StatusOr<Fd> OpenCgroup(const std::string& path);
bool CgroupWasRemoved(int directory);
// The id by which BPF programs know an open cgroup; 0 if it is not open.
uint64_t CgroupId(int directory);

// Every cgroup's path, by its id.
std::map<uint64_t, std::string> ListCgroups();
// The threads of an open cgroup and of all cgroups below it.
std::vector<pid_t> ListCgroupThreads(int directory);
std::vector<pid_t> ListCgroupProcesses(int directory);

// The cgroup of a systemd unit, by name or alias; a name without a suffix is a service. Returns
// NotFound while the unit is not running.
StatusOr<std::string> FindUnitCgroup(std::string_view unit);
// The id in a cgroup's name such as "docker-ID.scope", "SLICE:cri-containerd:ID" or "ID"; else
// empty.
std::string_view ContainerIdOf(std::string_view name);
// The cgroup of a Docker, Podman, containerd or CRI-O container, by its id or a prefix of the id.
StatusOr<std::string> FindContainerCgroup(std::string_view id);

}  // namespace tracerd::inline host
