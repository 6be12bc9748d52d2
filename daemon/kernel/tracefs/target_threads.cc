#include "daemon/kernel/tracefs/target_threads.h"

#include <set>

#include "daemon/host/cgroups.h"
#include "daemon/host/proc.h"
#include "daemon/tasks/target_processes.h"

namespace tracerd::inline tracefs {
namespace {

constexpr int kMaxRescans = 8;

}  // namespace

std::vector<pid_t> ListTargetThreads(const SourceContext& context) {
  const Target& target = context.target;
  if (target.kind == Target::kThreads) return target.ids;
  std::set<pid_t> threads;
  if (target.kind == Target::kCgroup) {
    for (const pid_t tid : ListCgroupThreads(target.cgroup.get())) threads.insert(tid);
  }
  for (const pid_t pid : ListTargetProcesses(context.caller, target)) {
    for (const pid_t tid : ListThreads(pid)) threads.insert(tid);
  }
  return {threads.begin(), threads.end()};
}

Status ListThreadsIn(const Instance& instance, const std::string& file,
                     const SourceContext& context) {
  std::vector<pid_t> missing = ListTargetThreads(context);
  if (missing.empty()) return NotFound("the target has no threads to trace");
  // A thread that started while its creator was not yet listed has not been followed.
  for (int scan = 0; scan < kMaxRescans && !missing.empty(); ++scan) {
    RETURN_IF_ERROR(instance.Write(file, fmt::format("{}\n", fmt::join(missing, " "))));
    missing = ListTargetThreads(context);
    const std::vector<pid_t> ids = ParseTaskIds(instance.Read(file).value_or(""));
    const std::set<pid_t> listed(ids.begin(), ids.end());
    std::erase_if(missing, [&](pid_t tid) { return listed.contains(tid); });
  }
  return OkStatus();
}

}  // namespace tracerd::inline tracefs
