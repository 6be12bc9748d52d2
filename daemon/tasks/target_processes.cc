#include "daemon/tasks/target_processes.h"

#include <unistd.h>

#include <set>

#include "daemon/host/cgroups.h"
#include "daemon/host/proc.h"
#include "daemon/policy/access.h"
#include "daemon/tasks/target_pipeline.h"

namespace tracerd::inline tasks {
namespace {

// A target that never stops forking has a new process at every scan.
constexpr int kMaxScans = 64;

struct Descendants {
  std::vector<pid_t> allowed;
  bool any_denied = false;
};

// None of `roots` is in the result, even if it descends from another; nor is any of `left_out`, or
// anything below those.
std::vector<pid_t> ListBelow(const std::vector<pid_t>& roots, std::set<pid_t> left_out) {
  left_out.insert(roots.begin(), roots.end());
  std::vector<pid_t> queue = roots;
  for (size_t i = 0; i < queue.size(); ++i) {
    const pid_t parent = queue[i];
    for (const pid_t tid : ListThreads(parent)) {
      for (const pid_t child : ListChildren(parent, tid)) {
        if (left_out.insert(child).second) queue.push_back(child);
      }
    }
  }
  return {queue.begin() + std::ssize(roots), queue.end()};
}

Descendants FindDescendants(const Caller& caller, const std::vector<pid_t>& roots) {
  // The client, the readers of its output and the daemon are left out, as when the target is the
  // shell that started them. Each event that they reported would make them cause more.
  std::set<pid_t> left_out = {caller.pid, getpid()};
  std::vector<pid_t> below = ListBelow(roots, left_out);
  if (std::set<pid_t> readers = FindPipeReaders(caller.pid, below); !readers.empty()) {
    left_out.merge(readers);
    below = ListBelow(roots, left_out);
  }
  Descendants found;
  // Below a process that is not the caller's, such as sudo, there may be one that is.
  for (const pid_t pid : below) {
    const Status verdict = CheckTask(caller, pid, /*whole_process=*/true).status();
    if (verdict.ok()) found.allowed.push_back(pid);
    found.any_denied |= !verdict.ok() && !absl::IsNotFound(verdict);
  }
  return found;
}

bool IsStillThere(const Target& target, pid_t id) {
  const StatusOr<uint64_t> ticks = ReadStartTicks(id);
  const auto known = target.start_ticks.find(id);
  return ticks.ok() && (known == target.start_ticks.end() || known->second == *ticks);
}

bool DescendantLives(const Caller& caller, const Target& target, pid_t pid) {
  return IsStillThere(target, pid) && CheckTask(caller, pid, /*whole_process=*/true).ok();
}

}  // namespace

StatusOr<pid_t> CheckTask(const Caller& caller, pid_t id, bool whole_process) {
  const Status gone = NotFound("there is no {} {}", whole_process ? "process" : "thread", id);
  const auto status = ReadTaskStatus(id);
  if (!status.ok()) return gone;
  bool alive = false;
  for (const pid_t tid : whole_process ? ListThreads(status->pid) : std::vector<pid_t>{id}) {
    const Status allowed = MayTrace(caller, tid);
    if (absl::IsNotFound(allowed)) continue;
    RETURN_IF_ERROR(allowed);
    if (!alive) {
      const auto thread = ReadTaskStatus(tid);
      alive = thread.ok() && !thread->exited();
    }
  }
  if (!alive) return gone;
  return whole_process ? status->pid : id;
}

Status AddDescendants(const Caller& caller, Target& target) {
  if (access("/proc/thread-self/children", F_OK) != 0) {
    return Unsupported(
        "this kernel does not list a process's children (CONFIG_PROC_CHILDREN); name each "
        "process, and give --no-children");
  }
  const Descendants found = FindDescendants(caller, target.ids);
  target.ids.insert(target.ids.end(), found.allowed.begin(), found.allowed.end());
  target.descendant_count = found.allowed.size();
  target.has_hidden_descendants = found.any_denied;
  return OkStatus();
}

std::vector<pid_t> ListTargetProcesses(const Caller& caller, const Target& target) {
  if (target.children != Target::kAllChildren) return target.ids;
  std::vector<pid_t> pids;
  // A named process that is no longer the caller's stays, so that attaching to it is refused.
  for (const pid_t pid : target.named()) {
    if (IsStillThere(target, pid)) pids.push_back(pid);
  }
  for (const pid_t pid : target.descendants()) {
    if (DescendantLives(caller, target, pid)) pids.push_back(pid);
  }
  const std::vector<pid_t> newer = FindDescendants(caller, pids).allowed;
  pids.insert(pids.end(), newer.begin(), newer.end());
  return pids;
}

std::vector<pid_t> ListTargetMembers(const Caller& caller, const Target& target) {
  if (target.per_task()) return ListTargetProcesses(caller, target);
  return target.kind == Target::kCgroup ? ListCgroupProcesses(target.cgroup.get())
                                        : ListProcesses();
}

std::vector<pid_t> ListTargetBelow(const Caller& caller, const Target& target,
                                   const std::vector<pid_t>& processes) {
  if (target.children != Target::kAllChildren) return {};
  return FindDescendants(caller, processes).allowed;
}

Status ForEachTargetProcess(const Caller& caller, const Target& target,
                            const std::function<Status(pid_t)>& follow) {
  std::set<pid_t> followed;
  std::vector<pid_t> found = ListTargetProcesses(caller, target);
  for (int scan = 0; !found.empty(); ++scan) {
    std::erase_if(found, [&](pid_t pid) { return !followed.insert(pid).second; });
    for (const pid_t pid : found) RETURN_IF_ERROR(follow(pid));
    if (scan == kMaxScans) break;
    // Only these can have had children unseen. A scan of all would be slower than the target forks.
    found = ListTargetBelow(caller, target, found);
  }
  return OkStatus();
}

bool HasLivingDescendant(const Caller& caller, const Target& target) {
  return std::ranges::any_of(target.descendants(),
                             [&](pid_t pid) { return DescendantLives(caller, target, pid); });
}

}  // namespace tracerd::inline tasks
