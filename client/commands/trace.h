// What `tracerctl trace` asks the daemon for.
#pragma once

#include "client/cli/arguments.h"
#include "tracerd/v1/spec.pb.h"

namespace tracerd::inline commands {

// The sources alone: Measure adds the target and the rest.
StatusOr<v1::SessionSpec> TraceSpec(const Arguments& arguments);

}  // namespace tracerd::inline commands
