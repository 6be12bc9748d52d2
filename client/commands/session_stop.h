// `session stop`. The daemon saves a detached session's history, unless all of it has been written
// here, or the user discards it.
#pragma once

#include "client/cli/arguments.h"

namespace tracerd::inline commands {

// Whether the command line says where or how to write a result.
bool WantsOutput(const Arguments& arguments);

// Gives the exit status.
StatusOr<int> StopSession(const Arguments& arguments, const std::string& name);

}  // namespace tracerd::inline commands
