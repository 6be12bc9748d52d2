// The recording that `record` writes, and that the verbs which read one take, when none is named.
#pragma once

#include "client/cli/arguments.h"

namespace tracerd::inline commands {

inline constexpr char kDefaultRecording[] = "profile.tracer";

Option InputOption();

// Makes the file of -i the first operand. With neither that nor an operand, it takes the newer of
// profile.tracer and perf.data, if there is one.
Arguments WithInputFirst(Arguments arguments);

}  // namespace tracerd::inline commands
