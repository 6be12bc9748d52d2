#include "daemon/kernel/bpf/target_filter.h"

#include <bpf/libbpf.h>

#include "bpf/target_members.skel.h"
#include "bpf/target_rule.h"
#include "daemon/host/proc.h"
#include "daemon/kernel/bpf/libbpf_calls.h"
#include "daemon/kernel/bpf/libbpf_log.h"
#include "daemon/kernel/bpf/relocation_types.h"
#include "daemon/policy/login_capabilities.h"
#include "daemon/policy/permissions.h"
#include "daemon/tasks/target_processes.h"

namespace tracerd::inline bpf {
namespace {

// The map is allocated whole, since a program may run where the kernel cannot allocate.
constexpr uint32_t kMaxMembers = 32768;
constexpr uint64_t kMemberBytes = 80;
// The maps and the libbpf objects' copies of them, the programs and their links.
constexpr uint64_t kFilterFds = 20;
constexpr uint32_t kOnlyEntry = 0;

constexpr char kRules[] = "target_rules";
constexpr char kMembers[] = "target_members";
constexpr char kCgroup[] = "target_cgroup";

target_kind KindOf(const Target& target) {
  switch (target.kind) {
    case Target::kProcesses:
      return TARGET_PROCESSES;
    case Target::kThreads:
      return TARGET_THREADS;
    case Target::kCgroup:
      return TARGET_CGROUP;
    case Target::kHost:
      return TARGET_EVERYONE;
    default:
      return TARGET_NOBODY;
  }
}

StatusOr<Fd> CreateMap(bpf_map_type type, const char* name, uint32_t value_bytes,
                       uint32_t entries) {
  const int fd = bpf_map_create(type, name, sizeof(uint32_t), value_bytes, entries, nullptr);
  if (fd < 0) return ErrnoError(-fd, "cannot create the BPF map `{}`", name);
  return Fd(fd);
}

template <typename Value>
Status Put(const Fd& map, uint32_t key, const Value& value) {
  if (bpf_map_update_elem(map.get(), &key, &value, BPF_ANY) == 0) return OkStatus();
  return ErrnoError(errno, "cannot tell the BPF programs of the target");
}

}  // namespace

StatusOr<std::unique_ptr<TargetFilter>> TargetFilter::Create(const SourceContext& context,
                                                             bool ends_with_perf_events) {
  RouteLibbpfLog();
  std::unique_ptr<TargetFilter> filter(new TargetFilter(context));
  const Target& target = context.target;
  const uint32_t members = target.per_task() ? kMaxMembers : 1;
  ASSIGN_OR_RETURN(filter->memory_, context.quotas.Acquire(context.caller, Resource::kBuffer,
                                                           members * kMemberBytes));
  ASSIGN_OR_RETURN(filter->fds_,
                   context.quotas.Acquire(context.caller, Resource::kFds, kFilterFds));
  ASSIGN_OR_RETURN(filter->rules_, CreateMap(BPF_MAP_TYPE_ARRAY, kRules, sizeof(target_rule), 1));
  ASSIGN_OR_RETURN(filter->members_,
                   CreateMap(BPF_MAP_TYPE_HASH, kMembers, sizeof(target_member), members));
  ASSIGN_OR_RETURN(filter->cgroup_, CreateMap(BPF_MAP_TYPE_CGROUP_ARRAY, kCgroup, sizeof(int), 1));
  RETURN_IF_ERROR(filter->WriteRule(ends_with_perf_events));
  if (target.kind == Target::kCgroup) {
    RETURN_IF_ERROR(Put(filter->cgroup_, kOnlyEntry, target.cgroup.get()));
  }
  if (target.per_task() || !InFirstPidNamespace()) RETURN_IF_ERROR(filter->LoadFollowers());
  return filter;
}

TargetFilter::~TargetFilter() { target_members_bpf__destroy(followers_); }

Status TargetFilter::WriteRule(bool ends_with_perf_events) const {
  return Put(rules_, kOnlyEntry,
             target_rule{.kind = KindOf(target_),
                         .follows_children = target_.follows_children(),
                         .own_tasks_only = !PermissionsOf(caller_).see_other_tasks,
                         .uid = caller_.uid,
                         .gid = caller_.gid,
                         .ends_with_perf_events = ends_with_perf_events,
                         .harmless_capabilities = kLoginCapabilities});
}

Status TargetFilter::LoadFollowers() {
  const RelocationTypes types;
  followers_ = target_members_bpf__open_opts(types.options());
  if (followers_ == nullptr) return ErrnoError(errno, "cannot open the BPF programs");
  RETURN_IF_ERROR(types.Prepare(followers_->obj));
  RETURN_IF_ERROR(ShareWith(followers_->obj));
  const bool is_nested = !InFirstPidNamespace();
  bpf_program* const locator = followers_->progs.tracerd_where;
  bpf_program__set_autoload(locator, is_nested);
  bpf_program__set_autoattach(locator, false);
  int error = target_members_bpf__load(followers_);
  if (error == 0 && is_nested) {
    bpf_test_run_opts options;
    ClearBpfOptions(options);
    error = bpf_prog_test_run_opts(bpf_program__fd(locator), &options);
  }
  if (error == 0) return OkStatus();
  return ErrnoError(-error, "the kernel refuses the BPF programs that follow tasks");
}

Status TargetFilter::ShareWith(bpf_object* object) const {
  for (const auto& [name, fd] :
       {std::pair{kRules, rules_.get()}, {kMembers, members_.get()}, {kCgroup, cgroup_.get()}}) {
    bpf_map* const map = bpf_object__find_map_by_name(object, name);
    if (const int error = map == nullptr ? -ENOENT : bpf_map__reuse_fd(map, fd); error != 0) {
      return ErrnoError(-error, "cannot share the BPF map `{}`", name);
    }
  }
  return OkStatus();
}

Status TargetFilter::Follow() {
  if (!target_.per_task()) return OkStatus();
  if (const int error = target_members_bpf__attach(followers_); error != 0) {
    return ErrnoError(-error, "cannot attach the BPF programs that follow tasks");
  }
  return ForEachTargetProcess(caller_, target_, [this](pid_t id) { return Add(id); });
}

Status TargetFilter::Add(pid_t id) const {
  RETURN_IF_ERROR(Put(members_, id, target_.from_exec ? TARGET_BEFORE_EXEC : TARGET_FOLLOWED));
  // The id may have gone to another task since the target was resolved.
  const auto known = target_.start_ticks.find(id);
  if (known != target_.start_ticks.end() && ReadStartTicks(id).value_or(0) != known->second) {
    bpf_map_delete_elem(members_.get(), &id);
  }
  return OkStatus();
}

pid_t TargetFilter::last_detached() const {
  return followers_ != nullptr ? static_cast<pid_t>(followers_->bss->last_detached) : 0;
}

uint64_t TargetFilter::unfollowed() const {
  return followers_ != nullptr ? followers_->bss->unfollowed : 0;
}

}  // namespace tracerd::inline bpf
