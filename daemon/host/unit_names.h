// Resolves aliases of systemd units, since a unit's cgroup is named after its main name only.
#pragma once

#include <span>
#include <string>
#include <vector>

namespace tracerd::inline host {

// The folders in which systemd looks for system units, highest priority first.
std::span<const std::string> SystemUnitFolders();

// The full name of `unit` (".service" is the default suffix), then each name that it is an alias
// of. It reads the symbolic links in `folders` instead of asking systemd, since D-Bus is not up
// early in the boot.
std::vector<std::string> UnitNames(std::string_view unit, std::span<const std::string> folders);

}  // namespace tracerd::inline host
