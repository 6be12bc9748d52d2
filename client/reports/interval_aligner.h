// Sorts the readings of counters, histograms, call counts and run times into intervals, and says
// when an interval is whole. A report adds the readings up, and writes the sum.
#pragma once

#include <functional>
#include <map>
#include <optional>

#include "lib/stream/segment.h"

namespace tracerd::inline reports {

class IntervalAligner {
 public:
  // The index of a stream, and of one of its sources.
  using SourceId = std::pair<size_t, uint32_t>;
  static SourceId SourceOf(const Rows& rows) {
    return {rows.segment.stream().index, rows.segment.source()};
  }

  // The last reading of an interval.
  struct End {
    SourceId source;
    const StreamInfo* stream = nullptr;
    // In the clock of `stream`.
    uint64_t time_ns = 0;
  };

  // With `merged_sources`, an interval holds the readings of that many sources, of any hosts.
  // Without, each source has intervals of its own.
  IntervalAligner(std::function<void(const Rows& reading)> gather,
                  std::function<void(const End&)> write,
                  std::optional<size_t> merged_sources = std::nullopt)
      : gather_(std::move(gather)), write_(std::move(write)), merged_sources_(merged_sources) {}

  void OnHeader(const StreamInfo& stream);
  void Add(const Rows& rows);
  void OnWatermark(uint64_t time_ns);
  // Does not wait for the watermark where an interval is a single reading. Only for a source that
  // never spreads a reading over two batches.
  void WriteSingleReadings();
  void Finish();

 private:
  // Wide enough for any host's clock plus its offset from the wall clock.
  using WallNs = __int128;
  struct Reading {
    uint64_t time_ns = 0;
    // The same for all the readings of an interval.
    uint64_t closes_ns = 0;
    bool ends_interval = false;
  };
  struct Interval {
    // When it closes for each source that has added to it.
    std::map<SourceId, uint64_t> closes_ns;
    End end;
    // From the last reading to the close.
    uint64_t remaining_ns = 0;
  };

  uint64_t ClosesNs(const Rows& rows, uint64_t time_ns);
  void Write(Interval& interval);

  const std::function<void(const Rows&)> gather_;
  const std::function<void(const End&)> write_;
  const std::optional<size_t> merged_sources_;
  std::map<SourceId, Reading> last_readings_;
  std::map<SourceId, Interval> open_;
  // Watermarks come in the clock of the host that answered first.
  std::optional<int64_t> watermark_wall_offset_ns_;
};

}  // namespace tracerd::inline reports
