#include "daemon/labels/placement.h"

#include <algorithm>

#include "daemon/host/cgroups.h"
#include "lib/base/text.h"

namespace tracerd::inline labels {
namespace {

bool IsUnit(std::string_view name) {
  constexpr std::string_view kTypes[] = {".service", ".scope", ".socket", ".mount", ".swap"};
  return std::ranges::any_of(kTypes, [&](std::string_view type) { return name.ends_with(type); });
}

std::optional<uid_t> ManagerOwner(std::string_view unit) {
  constexpr std::string_view kStart = "user@", kEnd = ".service";
  if (!unit.starts_with(kStart) || !unit.ends_with(kEnd)) return std::nullopt;
  return ParseInteger<uid_t>(unit.substr(kStart.size(), unit.size() - kStart.size() - kEnd.size()));
}

// The kubelet names a pod's cgroup "podUID", or with systemd "kubepods-CLASS-podUID.slice", where
// the uid has _ for -. That of a static pod has no dashes.
std::string PodUidOf(std::string_view name) {
  constexpr size_t kShortestUid = 32;
  if (const size_t at = name.find("-pod"); at != name.npos) name.remove_prefix(at + 1);
  if (!name.starts_with("pod")) return "";
  std::string uid(name.substr(3, name.find('.') - 3));
  std::ranges::replace(uid, '_', '-');
  const bool is_uid =
      uid.size() >= kShortestUid && uid.find_first_not_of("0123456789abcdef-") == uid.npos;
  return is_uid ? uid : "";
}

}  // namespace

Placement PlacementOf(std::string_view cgroup) {
  Placement placement;
  // Null once the path has gone below the last manager's units.
  std::vector<std::string>* units = &placement.system_units;
  for (std::string_view name : Split(cgroup, '/')) {
    // A daemon in a cgroup namespace sees the host's cgroups behind "..".
    if (name.empty() || name == "..") continue;
    const std::string_view path = cgroup.substr(0, name.data() + name.size() - cgroup.data());
    // systemd puts "_" before a name that could clash with a kernel's file.
    if (name.starts_with('_')) name.remove_prefix(1);
    if (units != nullptr && name.ends_with(".slice")) {
      units->emplace_back(name);
    } else if (units != nullptr && IsUnit(name)) {
      units->emplace_back(name);
      placement.unit.append(placement.owner ? "/" : "").append(name);
      placement.workload_cgroup = path;
      const std::optional<uid_t> owner = placement.owner ? std::nullopt : ManagerOwner(name);
      units = owner ? &placement.user_units : nullptr;
      if (owner) placement.owner = owner;
    } else {
      units = nullptr;
    }
    if (!placement.owner && placement.pod_uid.empty() && path.find("kubepods") != path.npos) {
      placement.pod_uid = PodUidOf(name);
      if (!placement.pod_uid.empty()) placement.pod_cgroup = path;
    }
    placement.container_id = ContainerIdOf(name);
    if (!placement.container_id.empty()) {
      placement.workload_cgroup = path;
      break;
    }
  }
  return placement;
}

}  // namespace tracerd::inline labels
