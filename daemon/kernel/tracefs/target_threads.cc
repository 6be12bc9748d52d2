#include "daemon/kernel/tracefs/target_threads.h"

#include <set>

#include "daemon/host/cgroups.h"
#include "daemon/host/proc.h"
#include "daemon/tasks/target_processes.h"
#include "lib/stream/schema.h"

namespace tracerd::inline tracefs {
namespace {

constexpr int kMaxRescans = 8;

// Listing a large target takes long enough for its newest processes to fork again, each time. So
// the descendants of those are looked for once more, just before the list is written.
void AddNewestDescendants(const SourceContext& context, std::vector<pid_t>& missing) {
  if (context.target.children != Target::kAllChildren) return;
  std::vector<pid_t> newest = missing;
  std::erase_if(newest, [](pid_t tid) {
    const StatusOr<TaskStatus> status = ReadTaskStatus(tid);
    return !status.ok() || status->pid != tid;
  });
  for (int scan = 0; scan < kMaxRescans && !newest.empty(); ++scan) {
    newest = ListTargetBelow(context.caller, context.target, newest);
    missing.insert(missing.end(), newest.begin(), newest.end());
  }
}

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
    if (scan > 0) AddNewestDescendants(context, missing);
    RETURN_IF_ERROR(instance.Write(file, fmt::format("{}\n", fmt::join(missing, " "))));
    missing = ListTargetThreads(context);
    const std::vector<pid_t> ids = ParseTaskIds(instance.Read(file).value_or(""));
    const std::set<pid_t> listed(ids.begin(), ids.end());
    std::erase_if(missing, [&](pid_t tid) { return listed.contains(tid) || !TaskExists(tid); });
  }
  if (!missing.empty()) {
    *context.grant.add_notes() =
        MakeNote("threads_in_flux",
                 fmt::format("the target kept starting threads; up to {} that began while its "
                             "trace was being set up may be missing",
                             missing.size()));
  }
  return OkStatus();
}

}  // namespace tracerd::inline tracefs
