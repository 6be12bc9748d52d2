// The check that stands before every RPC.
#pragma once

#include "daemon/policy/caller.h"

namespace tracerd::inline policy {

// A refusal, with the cure, unless the caller has at least scope `least`.
inline Status RequireScope(const Caller& caller, Scope least, std::string_view what) {
  if (caller.scope >= least) return OkStatus();
  if (caller.scope == Scope::kNone) {
    return Denied(
        "{} has no scope on this host; the daemon's config gives one, under [access] to "
        "a user and under [[remote.identities]] to a certificate",
        caller.name);
  }
  return Denied("{} needs scope {}, and you have scope {}", what, ScopeName(least),
                ScopeName(caller.scope));
}

}  // namespace tracerd::inline policy
