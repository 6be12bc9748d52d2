#include "daemon/kernel/tracefs/sweep.h"

#include <algorithm>
#include <cerrno>
#include <set>

#include "daemon/host/proc.h"
#include "daemon/kernel/perf/perf_open.h"
#include "daemon/kernel/tracefs/graph_lease.h"
#include "daemon/kernel/tracefs/instance.h"
#include "daemon/kernel/tracefs/owner.h"
#include "daemon/kernel/tracefs/probe_definition.h"
#include "daemon/kernel/tracefs/tracefs.h"
#include "daemon/source/catalog.h"
#include "lib/base/log.h"
#include "lib/base/text.h"

namespace tracerd::inline tracefs {
namespace {

// A failure is only logged, so that the sweep goes on. ENOENT and ENODEV mean that another sweep
// came first.
void LogFailure(const Status& status) {
  if (!status.ok() && ErrnoOf(status) != ENOENT && ErrnoOf(status) != ENODEV) {
    Log(LogLevel::kWarning, "sweep: {}", MessageOf(status));
  }
}

bool WasRemoved(const Status& status) {
  LogFailure(status);
  return status.ok();
}

// From lines such as "p:GROUP/EVENT PLACE", of which an event has one for each site.
std::set<Tracepoint> OrphanProbes(std::string_view definitions) {
  std::set<Tracepoint> probes;
  for (const std::string_view line : Lines(definitions)) {
    const std::string_view head = line.substr(0, line.find(' '));
    const std::vector<std::string_view> names = Split(head.substr(head.find(':') + 1), '/');
    if (names.size() == 2 && IsOrphanName(names[0])) {
      probes.insert({std::string(names[0]), std::string(names[1])});
    }
  }
  return probes;
}

bool AnyProcessIsDebugged() {
  return std::ranges::any_of(ListProcesses(), [](pid_t pid) {
    return ReadTaskStatus(pid).value_or(TaskStatus()).debugger != 0;
  });
}

// The kernel gives up removing a uprobe's breakpoints if the thread that closes it is killed
// meanwhile, and they then slow their processes for good. Closing it once more removes them.
// That is unsafe beside a debugger: the kernel would take its breakpoint at the same place for a
// stray one, and replace it with an instruction that it has never read.
Status RemoveStrayBreakpoints(const Tracepoint& uprobe) {
  ASSIGN_OR_RETURN(const uint32_t id, TracepointId(uprobe));
  perf_event_attr attr = MakePerfAttr(PERF_TYPE_TRACEPOINT, id);
  // Waiting for an exec keeps the kernel from planting it in this process.
  attr.disabled = attr.enable_on_exec = true;
  return OpenPerfEvent(attr, {.tid = 0}, uprobe.name()).status();
}

StatusOr<std::vector<std::string>> Sweep() {
  std::vector<std::string> removed;
  // Where tracefs is out of reach, this daemon has left nothing in it and can remove nothing.
  if (!TracefsRoot().ok()) return removed;
  // Instances go first, since they hold the probes and run under the lease.
  ASSIGN_OR_RETURN(const std::vector<std::string> instances, SweepInstances());
  for (const std::string& name : instances) removed.push_back("tracefs instance " + name);
  for (const bool in_kernel : {true, false}) {
    const std::string definitions =
        ReadTracefs(in_kernel ? "kprobe_events" : "uprobe_events").value_or("");
    const std::set<Tracepoint> orphans = OrphanProbes(definitions);
    const bool removes_strays = !in_kernel && !orphans.empty() && !AnyProcessIsDebugged();
    for (const Tracepoint& probe : orphans) {
      if (removes_strays) LogFailure(RemoveStrayBreakpoints(probe));
      if (WasRemoved(RemoveProbe(probe, in_kernel))) {
        removed.push_back((in_kernel ? "kprobe " : "uprobe ") + probe.event);
      }
    }
  }
  ASSIGN_OR_RETURN(const bool restored, RestoreAbandonedLease());
  if (restored) removed.emplace_back("the function_graph lease, whose settings are restored");
  return removed;
}

const Registered<Sweeper> kTracefsSweeper({.sweep = Sweep});

}  // namespace

StatusOr<std::vector<std::string>> SweepInstances() {
  ASSIGN_OR_RETURN(const int root, TracefsRoot());
  ASSIGN_OR_RETURN(std::vector<std::string> names, ListDirectoryAt(root, "instances"));
  std::erase_if(names, [](const std::string& name) {
    return !IsOrphanName(name) || !WasRemoved(RemoveInstance(name));
  });
  return names;
}

}  // namespace tracerd::inline tracefs
