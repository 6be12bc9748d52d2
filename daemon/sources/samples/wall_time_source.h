// Samples that are weighted by wall time: of waits alone, or of running and waiting together.
#pragma once

#include <memory>

#include "daemon/source/source.h"
#include "daemon/stacks/sample_stacks.h"

namespace tracerd::sources::samples {

// For a spec with `off_cpu` or `wall`. It leaves the grant as it was if it fails.
StatusOr<std::unique_ptr<Source>> CreateWallTimeSource(const SourceContext& context,
                                                       const StackOptions& stacks);

}  // namespace tracerd::sources::samples
