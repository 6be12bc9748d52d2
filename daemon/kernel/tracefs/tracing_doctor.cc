// What `doctor` says about tracing.
#include <unistd.h>

#include "daemon/host/proc.h"
#include "daemon/kernel/tracefs/function_filters.h"
#include "daemon/kernel/tracefs/tracefs.h"
#include "daemon/kernel/tracefs/tracepoints.h"
#include "daemon/policy/permissions.h"
#include "daemon/source/catalog.h"
#include "lib/base/units.h"

namespace tracerd::inline tracefs {
namespace {

v1::Finding Judge(std::string_view name, const Status& status, std::string_view detail) {
  if (status.ok()) return MakeFinding(name, v1::Finding::WORKS, detail);
  // A message gives its cause, and then its cure.
  const std::string message = MessageOf(status);
  const size_t split = message.find(": ");
  if (split == std::string::npos) return MakeFinding(name, v1::Finding::UNAVAILABLE, message);
  return MakeFinding(name, v1::Finding::UNAVAILABLE, message.substr(0, split),
                     message.substr(split + 2));
}

// Opening a control file changes nothing, and is where lockdown refuses.
Status CheckProbes(int root, bool in_kernel) {
  const std::string file = in_kernel ? "kprobe_events" : "uprobe_events";
  if (!ControlExists(root, file)) {
    return Unsupported("this kernel has none: it needs {}",
                       in_kernel ? "CONFIG_KPROBE_EVENTS" : "CONFIG_UPROBE_EVENTS");
  }
  if (OpenAt(root, file, O_WRONLY | O_APPEND).ok()) return OkStatus();
  return Denied("the kernel refuses to open {}: run tracerd as root, and without lockdown", file);
}

std::vector<v1::Finding> CheckTracing(const Caller& caller) {
  const StatusOr<std::vector<Tracepoint>> all = AllTracepoints();
  if (!all.ok()) {
    return {MakeFinding("tracefs", v1::Finding::UNAVAILABLE, MessageOf(all.status()),
                        "run tracerd as root, on a kernel with tracing and without lockdown")};
  }
  const int root = TracefsRoot().value_or(-1);
  const auto for_host = [&](Status status) {
    return status.ok() ? RequirePermission(caller, &Permissions::use_tracefs, "this") : status;
  };
  const auto syscalls = static_cast<size_t>(std::ranges::count_if(*all, &Tracepoint::is_syscall));
  std::vector<v1::Finding> findings = {
      Judge("syscall events",
            syscalls != 0 ? OkStatus()
                          : Unsupported("this kernel has none: it needs CONFIG_FTRACE_SYSCALLS"),
            FormatCount(syscalls) + " events"),
      Judge("kernel tracepoints", for_host(OkStatus()),
            FormatCount(all->size() - syscalls) + " events"),
      Judge("uprobes", CheckProbes(root, false), "functions and USDT probes of programs"),
      Judge("kprobes", for_host(CheckProbes(root, true)),
            access("/sys/kernel/btf/vmlinux", R_OK) == 0
                ? "with arguments by name, from BTF"
                : "with arguments by number: there is no BTF"),
      Judge("function tracer", for_host(CheckTracer("function")), "any number of sessions"),
      Judge("function graph", for_host(CheckTracer("function_graph")), "one session at a time")};
  if (!InFirstPidNamespace()) {
    findings.push_back(MakeFinding("tracefs instances", v1::Finding::WARNING,
                                   "tracerd is in a pid namespace, so events go through perf, and "
                                   "function tracers are refused",
                                   "run tracerd in the host's pid namespace"));
  }
  return findings;
}

const Registered<DoctorCheck> kTracingCheck({.order = 30, .run = CheckTracing});

}  // namespace
}  // namespace tracerd::inline tracefs
