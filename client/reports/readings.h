// The rows of interval deltas that a source wrote at one time are a reading.
#pragma once

#include "lib/stream/segment.h"

namespace tracerd {

// Calls `use(time_ns, reading)` for each run of rows that share their time.
template <typename Use>
void ForEachReading(const Rows& rows, Use use) {
  for (Rows reading = rows; reading.begin < rows.end; reading.begin = reading.end) {
    const uint64_t time_ns = rows.time_ns(reading.begin);
    reading.end = reading.begin + 1;
    while (reading.end < rows.end && rows.time_ns(reading.end) == time_ns) ++reading.end;
    use(time_ns, reading);
  }
}

}  // namespace tracerd
