#include "daemon/labels/names.h"

#include "daemon/labels/patient_cache.h"
#include "daemon/labels/runtime_files.h"
#include "daemon/policy/directory.h"
#include "daemon/policy/permissions.h"

namespace tracerd::inline labels {
namespace {

constexpr std::chrono::milliseconds kPatience(500);
constexpr int64_t kSystemLane = -1;
constexpr size_t kShortIdLength = 12;

ContainerNames NamesOf(const std::string& id, std::optional<uid_t> owner) {
  static auto* const cache = new PatientCache<ContainerNames>(kPatience);
  const int64_t lane = owner ? int64_t{*owner} : kSystemLane;
  const auto seek = [id, owner]() -> std::optional<ContainerNames> {
    ContainerNames names = ReadContainerNames(id, owner);
    return names.name.empty() ? std::nullopt : std::optional(std::move(names));
  };
  return cache->Get(lane, fmt::format("{} {}", lane, id), seek).value_or(ContainerNames());
}

}  // namespace

v1::TaskLabels NamePlacement(const Caller& caller, const Placement& placement) {
  const bool may_know = PermissionsOf(caller).see_other_tasks || placement.owner == caller.uid;
  const ContainerNames names = may_know && !placement.container_id.empty()
                                   ? NamesOf(placement.container_id, placement.owner)
                                   : ContainerNames();
  v1::TaskLabels labels;
  labels.set_unit(placement.unit);
  labels.set_container(names.name.empty() ? placement.container_id.substr(0, kShortIdLength)
                                          : names.name);
  labels.set_image(names.image);
  labels.set_pod_namespace(names.pod_namespace);
  labels.set_pod(names.pod.empty() ? placement.pod_uid : names.pod);
  return labels;
}

std::string NameUser(uid_t uid) {
  if (uid == 0) return "root";
  static auto* const cache = new PatientCache<std::string>(kPatience);
  const std::string number = std::to_string(uid);
  return cache->Get(kSystemLane, number, [uid] { return LookUpUserName(uid); }).value_or(number);
}

}  // namespace tracerd::inline labels
