// The flame graph as an SVG picture. It has no script, so it also shows in a ticket or a document.
#pragma once

#include <span>

#include "lib/base/output.h"
#include "lib/formats/flame_data.h"

namespace tracerd::inline formats {

// A graph for each profile, one under the other. There is at least one.
void WriteFlameSvg(std::span<const Profile> profiles, const FlameGraphOptions& options,
                   Output& out);

// Widths are those of `after`, and colours show the change.
void WriteFlameSvgDiff(const Profile& before, const Profile& after,
                       const FlameGraphOptions& options, Output& out);

}  // namespace tracerd::inline formats
