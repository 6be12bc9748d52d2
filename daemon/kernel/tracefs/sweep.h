// Removes what dead daemons left in tracefs, and nothing else.
#pragma once

#include <string>
#include <vector>

#include "lib/base/status.h"

namespace tracerd::inline tracefs {

// Returns the names of the instances that it removed.
StatusOr<std::vector<std::string>> SweepInstances();

}  // namespace tracerd::inline tracefs
