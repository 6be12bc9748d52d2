// The flame graph as one HTML page, whose script and style are in web/.
#pragma once

#include <span>

#include "lib/base/output.h"
#include "lib/formats/flame_data.h"
#include "lib/formats/html_page.h"

namespace tracerd::inline formats {

// The page offers a choice among the profiles, of which there is at least one.
void WriteFlameGraph(std::span<const Profile> profiles, const FlameGraphOptions& options,
                     Output& out);

// `page` with the flame graph after its body, in the element "flame". Its scripts run last, and
// find its data under the key "page".
void WritePageWithFlameGraph(const HtmlPage& page, std::span<const Profile> profiles, Output& out);

// Colours show the change.
void WriteFlameGraphDiff(const Profile& before, const Profile& after,
                         const FlameGraphOptions& options, Output& out);

}  // namespace tracerd::inline formats
