// Turns the target of a spec into one that exists on this host, and that the caller may measure.
#pragma once

#include "daemon/policy/caller.h"
#include "daemon/source/target.h"
#include "tracerd/v1/spec.pb.h"

namespace tracerd::inline tasks {

// NotFound for a unit that is not running, which a session waits for.
StatusOr<Target> ResolveTarget(const v1::Target& spec, const Caller& caller);

}  // namespace tracerd::inline tasks
