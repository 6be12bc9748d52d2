// The answers of `tracerctl history` that come from the RPC Timeline.
#pragma once

#include "client/cli/arguments.h"
#include "tracerd/v1/service.pb.h"

namespace tracerd::inline commands {

// Each returns the exit status.
StatusOr<int> ShowOverview(const Arguments& arguments, const v1::HistoryWindow& window);
StatusOr<int> ShowUsage(const Arguments& arguments, const v1::HistoryWindow& window);

}  // namespace tracerd::inline commands
