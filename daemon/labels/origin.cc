#include "daemon/labels/origin.h"

#include <sys/stat.h>

#include <utility>

#include "daemon/policy/access.h"

namespace tracerd::inline labels {
namespace {

constexpr size_t kMaxMade = 2048;

}  // namespace

std::optional<UserAndGroup> OwnerWatch::Look(pid_t pid, std::optional<UserAndGroup> before) {
  // Applying the rule takes some twenty system calls. But a change of ids or capabilities leaves a
  // process not dumpable, and its files in /proc then belong to root.
  struct stat info{};
  if (stat(fmt::format("/proc/{}/stat", pid).c_str(), &info) != 0) return before;
  const UserAndGroup ids(info.st_uid, info.st_gid);
  if (std::exchange(judged_, ids) == ids) return before;
  const UserAndGroup candidate = ids.first == 0 && before ? *before : ids;
  if (candidate.first == 0) return std::nullopt;
  const Status verdict =
      MayTrace({.uid = candidate.first, .gid = candidate.second, .scope = Scope::kOwn}, pid);
  if (absl::IsNotFound(verdict)) return before;
  return verdict.ok() ? std::optional(candidate) : std::nullopt;
}

std::shared_ptr<const v1::TaskLabels> OriginLabels::Add(
    const std::shared_ptr<const v1::TaskLabels>& names, const ProcessFacts& facts) {
  v1::TaskOrigin origin;
  if (facts.owner) {
    origin.set_has_owner(true);
    origin.set_owner_uid(facts.owner->first);
    origin.set_owner_gid(facts.owner->second);
  }
  origin.set_cgroup(facts.cgroup);
  origin.set_process_name(facts.name);
  origin.mutable_ancestors()->Add(facts.ancestors.begin(), facts.ancestors.end());
  if (made_.size() >= kMaxMade) made_.clear();
  Made& made = made_[origin.SerializeAsString() + names->user()];
  if (made.names != names) {
    v1::TaskLabels labels = *names;
    *labels.mutable_origin() = std::move(origin);
    made = {names, std::make_shared<const v1::TaskLabels>(std::move(labels))};
  }
  return made.labels;
}

}  // namespace tracerd::inline labels
