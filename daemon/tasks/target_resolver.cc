#include "daemon/tasks/target_resolver.h"

#include <unistd.h>

#include <map>

#include "daemon/host/cgroups.h"
#include "daemon/host/cpus.h"
#include "daemon/host/proc.h"
#include "daemon/policy/permissions.h"
#include "daemon/tasks/target_processes.h"

namespace tracerd::inline tasks {
namespace {

// Maps each id in a container's pid namespace to the id in the daemon's.
std::map<pid_t, pid_t> IdsInNamespace(uint64_t pid_namespace) {
  std::map<pid_t, pid_t> ids;
  for (const pid_t pid : ListProcesses()) {
    if (ReadNamespace(pid, "pid").value_or(0) != pid_namespace) continue;
    for (const pid_t tid : ListThreads(pid)) {
      const auto status = ReadTaskStatus(tid);
      if (status.ok() && !status->namespace_ids.empty()) ids[status->namespace_ids.back()] = tid;
    }
  }
  return ids;
}

Status TranslateIds(const Caller& caller, std::vector<pid_t>& ids) {
  if (caller.pid == 0) return OkStatus();
  const uint64_t own_namespace = ReadNamespace(getpid(), "pid").value_or(0);
  const uint64_t caller_namespace = ReadNamespace(caller.pid, "pid").value_or(own_namespace);
  if (caller_namespace == own_namespace) return OkStatus();
  const std::map<pid_t, pid_t> known = IdsInNamespace(caller_namespace);
  for (pid_t& id : ids) {
    if (!known.contains(id)) return NotFound("there is no process {}", id);
    id = known.at(id);
  }
  return OkStatus();
}

Status ResolveTasks(const v1::Target& spec, const Caller& caller, Target& target) {
  const bool processes = !spec.pids().empty();
  const auto& ids = processes ? spec.pids() : spec.tids();
  target.kind = processes ? Target::kProcesses : Target::kThreads;
  target.from_exec = spec.from_exec();
  std::vector<pid_t> given(ids.begin(), ids.end());
  RETURN_IF_ERROR(TranslateIds(caller, given));
  for (const pid_t named : given) {
    ASSIGN_OR_RETURN(const pid_t id, CheckTask(caller, named, processes));
    if (std::find(target.ids.begin(), target.ids.end(), id) == target.ids.end()) {
      target.ids.push_back(id);
    }
  }
  if (processes && spec.children() == "none") target.children = Target::kNoChildren;
  // A command that waits before its exec has no children yet.
  if (processes && spec.children() == "all" && !target.from_exec) {
    target.children = Target::kAllChildren;
    RETURN_IF_ERROR(AddDescendants(caller, target));
  }
  for (const pid_t id : target.ids) target.start_ticks[id] = ReadStartTicks(id).value_or(0);
  return OkStatus();
}

Status ResolveCgroup(const v1::Target& spec, const Caller& caller, Target& target) {
  RETURN_IF_ERROR(
      RequirePermission(caller, &Permissions::use_cpu_wide_events,
                        "measuring a cgroup, or a unit or container that is not your own"));
  target.kind = Target::kCgroup;
  ASSIGN_OR_RETURN(target.cgroup_path, !spec.unit().empty() ? FindUnitCgroup(spec.unit())
                                       : !spec.container().empty()
                                           ? FindContainerCgroup(spec.container())
                                           : CgroupPath(spec.cgroup()));
  ASSIGN_OR_RETURN(target.cgroup, OpenCgroup(target.cgroup_path));
  return OkStatus();
}

}  // namespace

StatusOr<Target> ResolveTarget(const v1::Target& spec, const Caller& caller) {
  Target target;
  if (!spec.pids().empty() || !spec.tids().empty()) {
    RETURN_IF_ERROR(ResolveTasks(spec, caller, target));
  } else if (!spec.cgroup().empty() || !spec.unit().empty() || !spec.container().empty()) {
    RETURN_IF_ERROR(ResolveCgroup(spec, caller, target));
  } else if (spec.all() || !spec.cpus().empty()) {
    RETURN_IF_ERROR(RequirePermission(caller, &Permissions::use_cpu_wide_events,
                                      "measuring the whole host (-a, or -C alone)"));
    target.kind = Target::kHost;
  }
  RETURN_IF_ERROR(ResolveCpus(spec, target));
  return target;
}

Status ResolveCpus(const v1::Target& spec, Target& target) {
  if (spec.cpus().empty()) return OkStatus();
  const std::vector<uint32_t> possible = PossibleCpus();
  for (const uint32_t cpu : spec.cpus()) {
    if (!std::binary_search(possible.begin(), possible.end(), cpu)) {
      return NotFound("there is no CPU {}; this host's go up to {}", cpu, possible.back());
    }
    if (target.cpus.empty() || !target.HasCpu(cpu)) target.cpus.push_back(cpu);
  }
  std::sort(target.cpus.begin(), target.cpus.end());
  return OkStatus();
}

}  // namespace tracerd::inline tasks
