#include "daemon/policy/permissions.h"

namespace tracerd::inline policy {

Permissions PermissionsOf(const Caller& caller) {
  if (!caller.has_host_scope()) return {};
  return {.use_tracefs = true,
          .use_bpf = true,
          .trace_kernel = true,
          .count_kernel = true,
          .use_cpu_wide_events = true,
          .use_kernel_filters = true,
          .use_uretprobes = true,
          .probe_privileged_files = true,
          .see_kernel_addresses = true,
          .see_physical_addresses = true,
          .see_other_tasks = true};
}

Status RequirePermission(const Caller& caller, bool Permissions::* permission,
                         std::string_view what) {
  // Scope host has every permission, so it is always the cure.
  return PermissionsOf(caller).*permission ? OkStatus() : RequireHostScope(caller, what);
}

}  // namespace tracerd::inline policy
