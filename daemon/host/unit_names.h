// The names of a systemd unit. Its cgroup bears only the main one, and never an alias.
#pragma once

#include <span>
#include <string>
#include <vector>

namespace tracerd::inline host {

// Where systemd seeks system units, the first to count first.
std::span<const std::string> SystemUnitFolders();

// The full name of `unit`, which is a service if it has no type, and then each name that it is an
// alias of. Aliases are symbolic links in `folders`. These are read, and systemd is not asked,
// since there is no bus early in the boot.
std::vector<std::string> UnitNames(std::string_view unit, std::span<const std::string> folders);

}  // namespace tracerd::inline host
