// A timeline as the page's timeline_model.js reads it.
#pragma once

#include <string_view>

#include "client/web/timeline.h"
#include "lib/formats/json.h"

namespace tracerd::inline web {

// `lower` names the metric of the lower chart; the first that there is stands in for any other.
void WriteTimeline(const Timeline& timeline, std::string_view lower, JsonWriter& json);

}  // namespace tracerd::inline web
