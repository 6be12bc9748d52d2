// The values of --since and --until.
#pragma once

#include <cstdint>
#include <string_view>

#include "client/cli/arguments.h"
#include "lib/stream/decoded_batch.h"

namespace tracerd::inline commands {

// In the recording's own monotonic clock.
struct RecordedSpan {
  uint64_t start_ns = 0;
  uint64_t end_ns = 0;
  int64_t wall_offset_ns = 0;
};

// Nanoseconds in that clock, which are negative for a time before the host was booted.
using TimeBound = __int128;

// "5s" is from the start and "-5s" from the end. A wall-clock time is "2026-03-01 14:05:09.5" or
// "14:05:09", local unless it ends in Z or an offset such as +01:00, or "@SECONDS" from the epoch.
StatusOr<TimeBound> ParseTimeBound(std::string_view text, const RecordedSpan& span);

struct TimeBounds {
  TimeBound since_ns = 0;
  TimeBound until_ns = kNever;

  TimeWindow OnClock() const;
};

// From the options --since and --until.
StatusOr<TimeBounds> ParseTimeBounds(const Arguments& arguments, const RecordedSpan& span);

}  // namespace tracerd::inline commands
