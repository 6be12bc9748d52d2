// The options that every measuring verb has, and how they shape a spec.
#pragma once

#include "client/cli/arguments.h"
#include "tracerd/v1/spec.pb.h"

namespace tracerd::inline commands {

std::vector<Option> SessionOptions();

// What is given replaces what `spec` had. A COMMAND's pid is left for the caller to add.
Status ApplySessionOptions(const Arguments& arguments, v1::SessionSpec& spec);

}  // namespace tracerd::inline commands
