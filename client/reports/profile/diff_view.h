// The difference between two profiles, function by function.
#pragma once

#include "client/reports/profile/settings.h"
#include "lib/base/output.h"

namespace tracerd::inline reports::inline profile {

// `format` is "text", "json", "csv", "html" or "svg".
void WriteDiff(const Profile& before, const Profile& after, const ProfileSettings& settings,
               std::string_view format, Output& out);

}  // namespace tracerd::inline reports::inline profile
