#include "daemon/labels/target_follower.h"

#include <unistd.h>

#include <algorithm>

#include "daemon/host/cgroups.h"
#include "daemon/host/identity.h"
#include "daemon/host/proc.h"
#include "daemon/policy/permissions.h"
#include "daemon/tasks/target_processes.h"
#include "daemon/tasks/target_resolver.h"
#include "lib/base/clock.h"
#include "lib/base/text.h"

namespace tracerd::inline labels {
namespace {

constexpr uint64_t kFollowPeriodNs = 50 * kMillisecond;
// Looking takes at most 2% of a CPU, and attaching again a quarter of the session's time.
constexpr uint64_t kRestPerLook = 50;
constexpr uint64_t kRestPerAttach = 3;
constexpr int kMaxGenerations = 64;

// A probe in user code would trap in every process. A switch or a wake-up is about two tasks.
bool NeedsAttaching(const v1::EventSelector& selector) {
  constexpr std::string_view kUserProbes[] = {"uprobe:", "uretprobe:", "usdt:"};
  constexpr std::string_view kOfTwoTasks[] = {"sched:sched_switch", "sched:sched_waking",
                                              "sched:sched_wakeup", "sched:sched_wakeup_new"};
  const std::string& name = selector.name();
  return std::ranges::any_of(kUserProbes, [&](auto kind) { return name.starts_with(kind); }) ||
         std::ranges::any_of(kOfTwoTasks, [&](std::string_view event) {
           return name == "sched" || GlobMatches(name, event) ||
                  GlobMatches(name, event.substr(event.find(':') + 1));
         });
}

}  // namespace

bool CanSelectRowsOf(const v1::SourceSpec& source) {
  if (source.has_events()) {
    return !source.events().boot() &&
           std::ranges::none_of(source.events().select(), NeedsAttaching);
  }
  if (source.has_samples()) return !source.samples().off_cpu() && !source.samples().wall();
  // A signal is about two tasks, and a disk's latencies are about none.
  if (source.has_watch())
    return source.watch().view() != "signal" && source.watch().view() != "disk";
  return source.has_memory() || source.has_usage();
}

TargetFollower::TargetFollower(Selector selector, const v1::SessionSpec& spec, const Caller& caller)
    : selector_(std::move(selector)),
      spec_(spec),
      caller_(caller),
      uses_cgroup_(PermissionsOf(caller).use_cpu_wide_events && !selector_.is_by_name() &&
                   spec.target().unit().find(',') == std::string::npos) {
  selects_rows_ = std::ranges::all_of(spec.sources(), [&](const v1::SourceSpec& source) {
    return source.has_usage() ||
           (PermissionsOf(caller).use_cpu_wide_events && CanSelectRowsOf(source));
  });
  for (const v1::SourceSpec& source : spec.sources()) {
    if (source.counters().per_thread() || source.has_functions()) uses_cgroup_ = false;
  }
}

TargetFollower::Members TargetFollower::Look() {
  const uint64_t cpu_before_ns = ClockNs(CLOCK_THREAD_CPUTIME_ID);
  looked_ns_ = NowNs();
  Members members;
  std::vector<pid_t> candidates;
  if (selector_.is_by_name()) {
    candidates = ListProcesses();
    std::erase_if(candidates,
                  [&](pid_t pid) { return !selector_.MatchesName(ReadComm(pid).value_or("")); });
  } else {
    members.cgroups = selector_.ListMatchingCgroups();
  }
  for (const std::string& path : members.cgroups) {
    const StatusOr<Fd> cgroup = OpenCgroup(path);
    if (!cgroup.ok()) continue;
    std::ranges::copy(ListCgroupProcesses(cgroup->get()), std::back_inserter(candidates));
  }
  for (const pid_t pid : candidates) {
    // Each event of theirs that was reported would make them cause more.
    if (pid == getpid() || pid == caller_.pid) continue;
    if (CheckTask(caller_, pid, /*whole_process=*/true).ok()) members.processes.insert(pid);
  }
  const uint64_t cost_ns = ClockNs(CLOCK_THREAD_CPUTIME_ID) - cpu_before_ns;
  next_look_ns_ = NowNs() + std::max(kFollowPeriodNs, kRestPerLook * cost_ns);
  return members;
}

void TargetFollower::Rest(uint64_t busy_ns) {
  next_look_ns_ = std::max(next_look_ns_, NowNs() + kRestPerAttach * busy_ns);
}

StatusOr<std::optional<Target>> TargetFollower::Resolve() {
  Target target;
  RETURN_IF_ERROR(ResolveCpus(spec_.target(), target));
  members_ = Look();
  if (selects_rows_) {
    if (PermissionsOf(caller_).use_cpu_wide_events) target.kind = Target::kHost;
    next_look_ns_ = kNever;
    return target;
  }
  if (!has_members()) return std::nullopt;
  uses_cgroup_ = uses_cgroup_ && members_.cgroups.size() == 1;
  if (uses_cgroup_) {
    target.kind = Target::kCgroup;
    target.cgroup_path = members_.cgroups.front();
    target.cgroup = OpenCgroup(target.cgroup_path).value_or(Fd());
    if (!target.cgroup.valid()) return std::nullopt;
    return target;
  }
  target.kind = Target::kProcesses;
  target.children = !selector_.is_by_name() ? Target::kAllChildren
                    : takes_in_children()   ? Target::kFutureChildren
                                            : Target::kNoChildren;
  target.ids.assign(members_.processes.begin(), members_.processes.end());
  for (const pid_t id : target.ids) target.start_ticks[id] = ReadStartTicks(id).value_or(0);
  return target;
}

bool TargetFollower::takes_in_children() const {
  return selector_.is_by_name() && !selects_rows_ && KernelIsBefore("5.13");
}

bool TargetFollower::HasChanged() { return Look().processes != members_.processes; }

bool TargetFollower::DescendsFromMember(pid_t pid) const {
  for (int generation = 0; generation < kMaxGenerations && pid > 1; ++generation) {
    const StatusOr<TaskStatus> status = ReadTaskStatus(pid);
    // There is nothing left of it to attach to.
    if (!status.ok()) return generation == 0;
    pid = status->parent;
    if (members_.processes.contains(pid)) return true;
  }
  return false;
}

bool TargetFollower::HasNewcomers() {
  Members now = Look();
  if (uses_cgroup_) return !now.cgroups.empty() && now.cgroups != members_.cgroups;
  const bool has_newcomers = std::ranges::any_of(now.processes, [&](pid_t pid) {
    return !members_.processes.contains(pid) &&
           (selector_.is_by_name() || !DescendsFromMember(pid));
  });
  // One that has taken another name is to be let go, which also takes attaching again.
  const bool has_renamed =
      selector_.is_by_name() && std::ranges::any_of(members_.processes, [&](pid_t pid) {
        const StatusOr<std::string> name = ReadComm(pid);
        return name.ok() && !selector_.MatchesName(*name);
      });
  members_ = std::move(now);
  return has_newcomers || has_renamed;
}

}  // namespace tracerd::inline labels
