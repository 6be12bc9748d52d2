// Which functions to annotate.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "client/reports/profile/settings.h"

namespace tracerd::inline reports::inline annotate {

// Those that `names` match, each FUNC or PATH:FUNC with globs, costliest first. Without names,
// those that pass the threshold; if none was given, the ten hottest, or with `everything` all.
StatusOr<std::vector<FunctionId>> SelectForAnnotation(const Profile& profile,
                                                      std::span<const std::string> names,
                                                      const ProfileSettings& settings,
                                                      bool everything);

}  // namespace tracerd::inline reports::inline annotate
