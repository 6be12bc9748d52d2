// Which tracepoints a caller may trace, count or sample.
#pragma once

#include "daemon/kernel/tracefs/tracepoints.h"
#include "daemon/policy/permissions.h"

namespace tracerd::inline tracefs {

// As MatchTracepoints, but Denied if any match is beyond the caller's scope.
inline StatusOr<std::vector<Tracepoint>> MatchTracepointsFor(const Caller& caller,
                                                             std::string_view pattern) {
  ASSIGN_OR_RETURN(std::vector<Tracepoint> matches, MatchTracepoints(pattern));
  for (const Tracepoint& tracepoint : matches) {
    if (tracepoint.is_syscall()) continue;
    RETURN_IF_ERROR(RequirePermission(caller, &Permissions::trace_kernel,
                                      "the kernel tracepoint " + tracepoint.name()));
  }
  return matches;
}

}  // namespace tracerd::inline tracefs
