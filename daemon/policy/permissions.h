// What a caller's sessions may use and show. Sources and mechanisms ask this, and never the scope,
// so what each scope allows is decided in one place.
#pragma once

#include "daemon/policy/caller.h"

namespace tracerd::inline policy {

struct Permissions {
  // What may be used.

  // Tracefs instances, with their function tracers, and the boot trace.
  bool use_tracefs = false;
  // Loading BPF programs, and timing those of others.
  bool use_bpf = false;
  // Kprobes, kernel functions, and tracepoints other than system calls.
  bool trace_kernel = false;
  // Hardware events that count in kernel mode, for a whole core, or outside the cores.
  bool count_kernel = false;
  // Events on a CPU or a cgroup, which see every task there.
  bool use_cpu_wide_events = false;
  // The kernel's own event filters, which follow pointers.
  bool use_kernel_filters = false;
  // Uretprobes, which rewrite return addresses.
  bool use_uretprobes = false;
  // Probes in files that are set-uid, set-gid or have capabilities.
  bool probe_privileged_files = false;

  // What may appear.

  // Kernel addresses, and the stacks, symbols and strings that they stand for.
  bool see_kernel_addresses = false;
  bool see_physical_addresses = false;
  // Tasks that are not the caller's, or stop being so: their events, names, JIT maps and BPF
  // objects.
  bool see_other_tasks = false;

  auto operator<=>(const Permissions&) const = default;
};

Permissions PermissionsOf(const Caller& caller);

// A refusal, with the cure, unless the caller has `permission`. `what` is such as "a kprobe".
Status RequirePermission(const Caller& caller, bool Permissions::* permission,
                         std::string_view what);

}  // namespace tracerd::inline policy
