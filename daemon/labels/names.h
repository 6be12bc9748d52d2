// Turns a user id and a placement into labels. It waits at most half a second for a name, and gives
// the number or the id in place of one that it cannot have. Thread-safe.
#pragma once

#include "daemon/labels/placement.h"
#include "daemon/policy/caller.h"
#include "tracerd/v1/batch.pb.h"

namespace tracerd::inline labels {

// All but the user. A caller who may not see others' tasks gets the names only of their own
// rootless containers.
v1::TaskLabels NamePlacement(const Caller& caller, const Placement& placement);

std::string NameUser(uid_t uid);

}  // namespace tracerd::inline labels
