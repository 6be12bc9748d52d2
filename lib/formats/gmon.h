// gmon.out, for GNU gprof: a histogram of one 64-bit image's addresses, and the arcs within it.
#pragma once

#include <optional>

#include "lib/analysis/profile.h"
#include "lib/base/output.h"

namespace tracerd::inline formats {

// The image that a profile is most likely about: the one whose calls were counted, else the
// program with most samples, else the library. Nothing if it has neither samples nor calls.
std::optional<ModuleId> MainImage(const Profile& profile);

// Arcs hold the profile's call counts. If it has none they hold numbers of samples, as opgprof's
// do, so that gprof can still draw its graph.
void WriteGmon(const Profile& profile, ModuleId image, Output& out);

}  // namespace tracerd::inline formats
