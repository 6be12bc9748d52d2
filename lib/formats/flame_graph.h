// The flame graph as one HTML page, whose script and style are in web/.
#pragma once

#include <span>

#include "lib/base/output.h"
#include "lib/formats/flame_data.h"

namespace tracerd::inline formats {

// The page offers a choice among the profiles, of which there is at least one.
void WriteFlameGraph(std::span<const Profile> profiles, const FlameGraphOptions& options,
                     Output& out);

// Colours show the change.
void WriteFlameGraphDiff(const Profile& before, const Profile& after,
                         const FlameGraphOptions& options, Output& out);

}  // namespace tracerd::inline formats
