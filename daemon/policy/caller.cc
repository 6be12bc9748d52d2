#include "daemon/policy/caller.h"

namespace tracerd::inline policy {

std::string_view ScopeName(Scope scope) {
  constexpr std::string_view kNames[] = {"none", "metrics", "own", "host"};
  return kNames[static_cast<int>(scope)];
}

Status RequireHostScope(const Caller& caller, std::string_view what) {
  if (caller.has_host_scope()) return OkStatus();
  return Denied("{} needs scope host, and you have scope {}; ask to join the group tracer", what,
                ScopeName(caller.scope));
}

}  // namespace tracerd::inline policy
