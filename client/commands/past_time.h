// The values of --since and --until for a history, which lies in the past.
#pragma once

#include <cstdint>

#include "client/cli/arguments.h"
#include "lib/stream/decoded_batch.h"

namespace tracerd::inline commands {

// In nanoseconds since the Unix epoch; an end that is not given is 0. Besides the wall-clock times
// of time_bound.h they are "now", "today", "yesterday", "yesterday 03:10", and "2h" or "-2h" for
// ago. A time of day is the last that has come, or for --until the first after such a --since.
StatusOr<TimeWindow> ParsePastWindow(const Arguments& arguments, uint64_t now_ns);

}  // namespace tracerd::inline commands
