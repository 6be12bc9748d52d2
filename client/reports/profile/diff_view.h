// The difference between two profiles, function by function.
#pragma once

#include "client/reports/profile/settings.h"
#include "lib/base/output.h"
#include "lib/formats/format.h"

namespace tracerd::inline reports::inline profile {

// As a table, or as a flame graph in HTML or SVG.
void WriteDiff(const Profile& before, const Profile& after, const ProfileSettings& settings,
               Format format, Output& out);

}  // namespace tracerd::inline reports::inline profile
