// The option of the verbs that can probe user code.
#pragma once

#include "client/cli/arguments.h"
#include "tracerd/v1/spec.pb.h"

namespace tracerd::inline commands {

Option MaxOverheadOption();
Status ApplyMaxOverhead(const Arguments& arguments, v1::SessionSpec& spec);

}  // namespace tracerd::inline commands
