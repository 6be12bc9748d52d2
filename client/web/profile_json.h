// A profile, or the comparison of two, as the page's profile_panel.js reads it.
#pragma once

#include <vector>

#include "client/web/source.h"
#include "lib/formats/json.h"

namespace tracerd::inline web {

// `sides` holds the chosen range, and then any that it is compared with.
void WriteProfiles(const std::vector<RangeProfile>& sides, JsonWriter& json);

}  // namespace tracerd::inline web
