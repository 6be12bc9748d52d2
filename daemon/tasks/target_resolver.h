// Resolves a spec's target on this host, and checks that the caller may measure it.
#pragma once

#include "daemon/policy/caller.h"
#include "daemon/source/target.h"
#include "tracerd/v1/spec.pb.h"

namespace tracerd::inline tasks {

// Returns NotFound for a unit that is not running; the session then waits for the unit.
StatusOr<Target> ResolveTarget(const v1::Target& spec, const Caller& caller);
// Only its `cpus`.
Status ResolveCpus(const v1::Target& spec, Target& target);

}  // namespace tracerd::inline tasks
