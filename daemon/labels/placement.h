// What the path of a cgroup says about the processes in it.
//
// Whoever is given a subtree can name the cgroups in it as they like. So only the outermost unit
// and container count, and all below a user's own manager is marked as that user's.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tracerd::inline labels {

struct Placement {
  // As in TaskLabels.
  std::string unit;
  // The slices above the system's unit, and that unit.
  std::vector<std::string> system_units;
  // The user whose own manager it is below, and the slices and the unit there.
  std::optional<uid_t> owner;
  std::vector<std::string> user_units;
  // 64 hexadecimal digits.
  std::string container_id;
  std::string pod_uid;
  std::string pod_cgroup;
  // The cgroup of the container, or else of the unit; empty if there is neither.
  std::string workload_cgroup;
};

Placement PlacementOf(std::string_view cgroup);

}  // namespace tracerd::inline labels
