// The rows of interval deltas that a source wrote at one time are a reading.
#pragma once

#include <map>
#include <optional>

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

// Nothing for a source that does not add its results up over intervals.
std::optional<uint64_t> IntervalOf(const v1::SourceSpec& source);

// Shortens the intervals of `spec`, so that no source holds its results for more than a second.
void AskForFrequentReadings(v1::SessionSpec& spec);
// Gives the header of such a session the intervals that were `wanted`, for reports to add up to.
void RestoreIntervals(const v1::SessionSpec& wanted, v1::Header& header);

// Says which readings make one interval, where a source was read more often than its spec says.
class IntervalBounds {
 public:
  // The time when the interval of the reading at `time_ns` closes: the same for all its readings.
  // Call it in each source's order of time.
  uint64_t ClosesNs(const Segment& segment, uint64_t time_ns);

 private:
  struct Reading {
    uint64_t time_ns = 0;
    uint64_t closes_ns = 0;
    bool ends_interval = false;
  };
  // By stream and source.
  std::map<std::pair<size_t, uint32_t>, Reading> last_;
};

}  // namespace tracerd::inline reports
