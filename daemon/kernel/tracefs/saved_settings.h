// Saves the top-level tracefs settings as text, and restores them.
#pragma once

#include <string>
#include <string_view>

#include "lib/base/status.h"

namespace tracerd::inline tracefs {

// A control file's value, as it would be written: "[local] global" gives "local".
std::string NormalizeSetting(std::string_view file, std::string_view text);

// Lines of "FILE VALUE": the settings of function_graph, and with `top_level` all that a Recorder
// sets besides.
StatusOr<std::string> SaveSettings(bool top_level);
// Empties the list files named in `saved`, such as set_graph_function.
Status ClearSavedLists(std::string_view saved);
// Writes back each setting that has changed. It goes on after an error, and returns the first.
Status RestoreSettings(std::string_view saved);

}  // namespace tracerd::inline tracefs
