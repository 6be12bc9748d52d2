// tracerctl history --compare: what changed against the same window some time before.
#pragma once

#include "client/cli/arguments.h"
#include "tracerd/v1/service.pb.h"

namespace tracerd::inline commands {

// Returns the exit status.
StatusOr<int> CompareWindows(const Arguments& arguments, v1::ReadHistoryRequest request);

}  // namespace tracerd::inline commands
