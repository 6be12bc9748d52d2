// Finds the processes that `-p NAME` stands for.
#pragma once

#include <vector>

#include "lib/base/status.h"

namespace tracerd::inline commands {

// The running processes with this name, or whose first word has it, as pidof finds them. If some of
// them are a plain user's own, only those. Fails if there is none.
StatusOr<std::vector<uint32_t>> ProcessesNamed(std::string_view name);

}  // namespace tracerd::inline commands
