#include "daemon/labels/selector.h"

#include <algorithm>
#include <set>

#include "daemon/host/cgroups.h"
#include "daemon/host/unit_names.h"
#include "daemon/labels/names.h"
#include "daemon/policy/permissions.h"
#include "lib/base/text.h"
#include "lib/stream/task_groups.h"

namespace tracerd::inline labels {
namespace {

// TASK_COMM_LEN, less the NUL.
constexpr size_t kMaxCommBytes = 15;
// A shorter run of hexadecimal digits is more likely a name, such as "db".
constexpr size_t kShortestId = 4;

bool LooksLikeId(std::string_view text) {
  return text.size() >= kShortestId && text.find_first_not_of("0123456789abcdef") == text.npos;
}

bool RunsOwnManager(const Caller& caller) {
  return std::ranges::any_of(ListCgroups(), [&](const auto& cgroup) {
    return PlacementOf(cgroup.second).owner == caller.uid;
  });
}

bool Matches(const std::string& pattern, std::string_view text) {
  return !text.empty() && (pattern == text || GlobMatches(pattern, text));
}

}  // namespace

Selector::Selector(const v1::Target& spec, const Caller& caller)
    : caller_(caller),
      sees_all_(PermissionsOf(caller).see_other_tasks),
      name_(IsGlob(spec.name()) ? spec.name() : spec.name().substr(0, kMaxCommBytes)),
      container_(spec.container()),
      pod_(spec.pod()) {
  for (const std::string_view unit : Split(spec.unit(), ',')) {
    const bool is_system = unit.find('/') == unit.npos;
    for (std::string& name :
         UnitNames(unit, is_system ? SystemUnitFolders() : std::span<const std::string>())) {
      units_.push_back(std::move(name));
    }
  }
}

StatusOr<std::optional<Selector>> Selector::For(const v1::Target& spec, const Caller& caller) {
  const Selector selector(spec, caller);
  if (selector.is_by_name()) return selector;
  if (!spec.pod().empty()) {
    RETURN_IF_ERROR(RequirePermission(caller, &Permissions::see_other_tasks, "measuring a pod"));
    return selector;
  }
  if (spec.unit().empty() && spec.container().empty()) return std::nullopt;
  const std::vector<std::string_view> units = Split(spec.unit(), ',');
  const bool names_system_unit =
      std::ranges::any_of(units, [](std::string_view unit) { return FindUnitCgroup(unit).ok(); });
  const bool runs_now = !selector.ListMatchingCgroups().empty();
  if (!selector.sees_all_) {
    // What is not there yet may be on its way, if the caller has a manager to start it.
    const bool may_come = !names_system_unit && !LooksLikeId(spec.container());
    return runs_now || (may_come && RunsOwnManager(caller)) ? std::optional(selector)
                                                            : std::nullopt;
  }
  if (!spec.container().empty()) {
    const bool is_id = LooksLikeId(spec.container()) ||
                       !absl::IsNotFound(FindContainerCgroup(spec.container()).status());
    // A name comes before an id that starts with the same digits.
    const bool is_name =
        std::ranges::any_of(selector.ListMatchingCgroups(), [&](const std::string& cgroup) {
          return !PlacementOf(cgroup).container_id.starts_with(spec.container());
        });
    return is_name || !is_id ? std::optional(selector) : std::nullopt;
  }
  const bool is_users =
      spec.unit().starts_with("user@") && spec.unit().find('/') != std::string::npos;
  return units.size() > 1 || is_users || (runs_now && !names_system_unit) ? std::optional(selector)
                                                                          : std::nullopt;
}

bool Selector::MatchesName(std::string_view name) const { return Matches(name_, name); }

bool Selector::MatchesUnit(const Placement& placement) const {
  const bool is_own = placement.owner == caller_.uid;
  return std::ranges::any_of(units_, [&](const std::string& unit) {
    return (sees_all_ && std::ranges::count(placement.system_units, unit) != 0) ||
           (is_own && std::ranges::count(placement.user_units, unit) != 0) ||
           ((is_own || sees_all_) && placement.unit == unit);
  });
}

bool Selector::MatchesPlace(const Placement& placement, const v1::TaskLabels& labels) const {
  if (!pod_.empty()) {
    return Matches(pod_, pod_.find('/') == pod_.npos ? labels.pod() : PodName(labels));
  }
  if (container_.empty()) return MatchesUnit(placement);
  // Any user can give a container any name, so another user's is found only by its id.
  if (placement.owner ? placement.owner != caller_.uid : !sees_all_) return false;
  return Matches(container_, labels.container()) ||
         (LooksLikeId(container_) && placement.container_id.starts_with(container_));
}

std::vector<std::string> Selector::ListMatchingCgroups() const {
  std::set<std::string> found;
  for (const auto& [id, path] : ListCgroups()) {
    const Placement placement = PlacementOf(path);
    // Names are not needed to match a unit, and those of other users' containers never are.
    const bool needs_names = units_.empty() && (!placement.owner || placement.owner == caller_.uid);
    if (!MatchesPlace(placement,
                      needs_names ? NamePlacement(caller_, placement) : v1::TaskLabels()))
      continue;
    found.insert((pod_.empty() || placement.pod_cgroup.empty() ? path : placement.pod_cgroup) +
                 "/");
  }
  std::vector<std::string> outermost;
  for (const std::string& path : found) {
    if (outermost.empty() || !path.starts_with(outermost.back())) outermost.push_back(path);
  }
  for (std::string& path : outermost) path.pop_back();
  return outermost;
}

}  // namespace tracerd::inline labels
