// Folded stacks, as flamegraph.pl and speedscope read them: "comm;root;...;leaf COUNT".
#pragma once

#include <span>
#include <string>

#include "lib/analysis/profile.h"
#include "lib/base/output.h"

namespace tracerd::inline formats {

// A name that can be neither several frames, nor several lines, nor a frame and a count.
std::string FoldedName(std::string_view name);

// In order of name. COUNT is samples, but where samples differ in worth: microseconds for time
// blocked, and events for an event other than cycles that was sampled by frequency. The host and
// the event come before the comm where they tell several profiles apart.
void WriteFolded(std::span<const Profile> profiles, Inlining inlining, Output& out);

}  // namespace tracerd::inline formats
