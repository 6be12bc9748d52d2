// The rows of interval deltas that a source wrote at one time are a reading.
#pragma once

#include <optional>

#include "lib/spec/intervals.h"
#include "lib/stream/segment.h"

namespace tracerd::inline reports {

// Shortens the intervals of `spec`, so that no source holds its results for more than a second.
void AskForFrequentReadings(v1::SessionSpec& spec);
// Gives the header of such a session the intervals that were `wanted`, for reports to add up to.
void RestoreIntervals(const v1::SessionSpec& wanted, v1::Header& header);
// How often the segment's source was read, if that was more often than its spec says.
std::optional<uint64_t> ReadingPeriodNs(const Segment& segment);

}  // namespace tracerd::inline reports
