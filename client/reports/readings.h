// The rows of interval deltas that a source wrote at one time are a reading.
#pragma once

#include "lib/stream/segment.h"

namespace tracerd::inline reports {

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

// Shortens the intervals of `spec`, so that no source holds its results for more than a second.
void AskForFrequentReadings(v1::SessionSpec& spec);
// Gives the header of such a session the intervals that were `wanted`, for reports to add up to.
void RestoreIntervals(const v1::SessionSpec& wanted, v1::Header& header);
// The time up to which readings belong to the same interval as the one at `time_ns`. That is
// `time_ns` itself, unless the source was read more often than its spec says.
uint64_t IntervalClosesNs(const Segment& segment, uint64_t time_ns);

}  // namespace tracerd::inline reports
