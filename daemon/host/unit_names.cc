#include "daemon/host/unit_names.h"

#include <algorithm>
#include <filesystem>

namespace tracerd::inline host {
namespace {

namespace fs = std::filesystem;

// The types of unit that have a cgroup.
constexpr std::string_view kTypes[] = {".service", ".scope", ".slice",
                                       ".socket",  ".mount", ".swap"};

// The name of the file that the unit file links to; empty if it is not a link.
std::string LinkedName(const std::string& name, std::span<const std::string> folders) {
  for (const std::string& folder : folders) {
    const fs::path path = fs::path(folder) / name;
    std::error_code ignored;
    if (fs::exists(fs::symlink_status(path, ignored))) {
      return fs::read_symlink(path, ignored).filename();
    }
  }
  return "";
}

// Empty unless `name` is an alias. An alias of a template holds for each of its instances.
std::string AliasedName(const std::string& name, std::span<const std::string> folders) {
  const std::string type = name.substr(name.rfind('.'));
  const size_t at = name.find('@');
  std::string linked = LinkedName(name, folders);
  if (at != std::string::npos) {
    if (linked.empty()) linked = LinkedName(name.substr(0, at + 1) + type, folders);
    if (linked.ends_with("@" + type)) linked = linked.substr(0, linked.find('@')) + name.substr(at);
  }
  // A masked unit links to /dev/null.
  return linked.ends_with(type) ? linked : "";
}

}  // namespace

std::span<const std::string> SystemUnitFolders() {
  static const std::string folders[] = {
      "/etc/systemd/system.control", "/run/systemd/system.control",
      "/run/systemd/transient",      "/run/systemd/generator.early",
      "/etc/systemd/system",         "/etc/systemd/system.attached",
      "/run/systemd/system",         "/run/systemd/system.attached",
      "/run/systemd/generator",      "/usr/local/lib/systemd/system",
      "/lib/systemd/system",         "/usr/lib/systemd/system",
      "/run/systemd/generator.late"};
  return folders;
}

std::vector<std::string> UnitNames(std::string_view unit, std::span<const std::string> folders) {
  std::string name(unit);
  if (std::ranges::none_of(kTypes, [&](std::string_view type) { return unit.ends_with(type); })) {
    name += ".service";
  }
  std::vector<std::string> names;
  while (!name.empty() && std::ranges::find(names, name) == names.end()) {
    names.push_back(name);
    name = AliasedName(name, folders);
  }
  return names;
}

}  // namespace tracerd::inline host
