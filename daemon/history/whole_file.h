// For files that are made at once, and not as time passes.
#pragma once

#include <string>
#include <vector>

#include "lib/base/status.h"

namespace tracerd::inline history {

// The bytes of a recording of these serialised StreamMessages.
StatusOr<std::string> AsRecording(const std::vector<std::string>& messages);

}  // namespace tracerd::inline history
