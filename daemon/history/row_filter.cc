#include "daemon/history/row_filter.h"

#include <algorithm>

#include "daemon/host/cgroups.h"
#include "daemon/labels/placement.h"
#include "daemon/policy/permissions.h"
#include "lib/spec/session_spec.h"
#include "lib/stream/task_groups.h"

namespace tracerd::inline history {
namespace {

constexpr size_t kShortIdLength = 12;
constexpr char kOwner = 0;

// What the caller may not see is left out first, so names can be matched as scope host would.
Caller SeeingAll(Caller caller) {
  caller.scope = Scope::kHost;
  return caller;
}

}  // namespace

RowFilter::RowFilter(const Caller& caller, const v1::Target& target)
    : caller_(caller),
      target_(target),
      sees_all_(PermissionsOf(caller).see_other_tasks),
      has_target_(!CoversEveryTask(target)),
      selector_(target, SeeingAll(caller)),
      pids_(target.pids().begin(), target.pids().end()),
      tids_(target.tids().begin(), target.tids().end()) {}

StatusOr<RowFilter> RowFilter::Create(const Caller& caller, const v1::Target& target) {
  v1::SessionSpec spec;
  *spec.mutable_target() = target;
  spec.add_sources()->mutable_samples();
  RETURN_IF_ERROR(CheckSessionSpec(spec));
  if (!target.cpus().empty()) return Invalid("a history cannot be narrowed to some CPUs");
  if (target.from_exec()) return Invalid("a history cannot be narrowed to a command");
  RowFilter filter(caller, target);
  if (!target.cgroup().empty()) {
    ASSIGN_OR_RETURN(*filter.target_.mutable_cgroup(), CgroupPath(target.cgroup()));
  }
  return filter;
}

v1::TaskLabels RowFilter::Shown(v1::TaskLabels labels) const {
  if (!sees_all_) {
    const Placement placement = PlacementOf(labels.origin().cgroup());
    if (placement.owner != caller_.uid) {
      labels.set_container(placement.container_id.substr(0, kShortIdLength));
      labels.set_pod(placement.pod_uid);
      labels.clear_image();
      labels.clear_pod_namespace();
    }
  }
  labels.clear_origin();
  return labels;
}

CopyOptions RowFilter::copy_options() const {
  return {.hides_kernel = !PermissionsOf(caller_).see_kernel_addresses,
          .edit_labels = [this](v1::TaskLabels& labels) { labels = Shown(std::move(labels)); }};
}

bool RowFilter::IsInPlace(const v1::TaskLabels& labels) const {
  const std::string& cgroup = labels.origin().cgroup();
  if (const std::string& wanted = target_.cgroup(); !wanted.empty()) {
    return wanted == "/" || (cgroup + "/").starts_with(wanted + "/");
  }
  const Placement placement = PlacementOf(cgroup);
  const bool is_by_id = target_.container().size() >= kShortIdLength &&
                        placement.container_id.starts_with(target_.container());
  return is_by_id || selector_.MatchesPlace(placement, Shown(labels));
}

RowFilter::Verdict RowFilter::Judge(const v1::TaskLabels& labels) const {
  const v1::TaskOrigin& origin = labels.origin();
  const bool is_own =
      origin.has_owner() && origin.owner_uid() == caller_.uid && origin.owner_gid() == caller_.gid;
  if (!sees_all_ && !is_own) return kNo;
  if (!has_target_) return kYes;
  if (needs_ids()) {
    const bool descends = target_.children() != "none" &&
                          std::ranges::any_of(origin.ancestors(),
                                              [this](uint32_t pid) { return pids_.contains(pid); });
    return descends ? kYes : kByIds;
  }
  if (selector_.is_by_name()) return selector_.MatchesName(origin.process_name()) ? kYes : kNo;
  return IsInPlace(labels) ? kYes : kNo;
}

void RowFilter::ForEachRun(const Rows& rows, const std::function<void(const Rows&)>& take) const {
  if (takes_all()) return take(rows);
  auto& verdicts = rows.segment.State<absl::flat_hash_map<uint64_t, Verdict>>(&kOwner);
  const uint64_t* labels = rows.column(LabelsField(rows.schema));
  const uint64_t* ids = rows.column(rows.schema.Field(pids_.empty() ? "tid" : "pid"));
  const auto passes = [&](size_t row) {
    Verdict& verdict = verdicts[labels[row]];
    if (verdict == kUnknown) verdict = Judge(rows.segment.labels(labels[row]));
    return verdict == kYes ||
           (verdict == kByIds && (pids_.empty() ? tids_ : pids_).contains(ids[row]));
  };
  for (Rows run = rows; run.begin < rows.end; run.begin = run.end + 1) {
    run.end = run.begin;
    while (run.end < rows.end && passes(run.end)) ++run.end;
    if (run.end > run.begin) take(run);
  }
}

}  // namespace tracerd::inline history
