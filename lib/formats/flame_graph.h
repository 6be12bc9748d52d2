// The flame graph as one HTML page, whose script and style are in web/.
#pragma once

#include <span>
#include <string_view>
#include <vector>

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

// For a page that fetches its profiles: what defines the script's class FlamePage, and one of the
// graphs that it loads, in the form that flame_model.js describes.
struct PageParts {
  std::string_view style;
  std::string_view body;
  std::vector<std::string_view> scripts;
};
PageParts FlameGraphParts();
void WriteFlameData(const FlameData& data, JsonWriter& json);

}  // namespace tracerd::inline formats
