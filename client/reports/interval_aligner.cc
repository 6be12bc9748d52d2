#include "client/reports/interval_aligner.h"

#include "client/reports/readings.h"
#include "lib/base/clock.h"

namespace tracerd::inline reports {

void IntervalAligner::OnHeader(const StreamInfo& stream) {
  if (!watermark_wall_offset_ns_) watermark_wall_offset_ns_ = stream.header.wall_offset_ns();
}

uint64_t IntervalAligner::ClosesNs(const Rows& rows, uint64_t time_ns) {
  const std::optional<uint64_t> period_ns = ReadingPeriodNs(rows.segment);
  if (!period_ns) return time_ns;
  const uint64_t interval_ns = IntervalOf(rows.segment.spec()).value_or(0);
  if (interval_ns == 0) return kNever;
  Reading& last = last_readings_[SourceOf(rows)];
  if (last.time_ns == time_ns) return last.closes_ns;
  // A reading is never quite on time, so the line is drawn halfway between two of them.
  const uint64_t origin_ns = rows.segment.stream().header.start_ns() + *period_ns / 2;
  const uint64_t line_ns =
      origin_ns + ((time_ns - std::min(time_ns, origin_ns)) / interval_ns + 1) * interval_ns;
  // The session's last reading can come before the line, after the one that ended the interval.
  last = {time_ns, last.ends_interval ? std::max(line_ns, last.closes_ns + 1) : line_ns,
          time_ns + *period_ns >= line_ns};
  return last.closes_ns;
}

void IntervalAligner::Add(const Rows& rows) {
  const SourceId source = SourceOf(rows);
  Interval& interval = open_[merged_sources_ ? SourceId() : source];
  for (Rows reading = rows; reading.begin < rows.end; reading.begin = reading.end) {
    const uint64_t time_ns = rows.time_ns(reading.begin);
    reading.end = reading.begin + 1;
    while (reading.end < rows.end && rows.time_ns(reading.end) == time_ns) ++reading.end;

    const uint64_t closes_ns = ClosesNs(rows, time_ns);
    if (interval.closes_ns.try_emplace(source, closes_ns).first->second != closes_ns) {
      Write(interval);
      interval.closes_ns[source] = closes_ns;
    }
    interval.end = {source, &rows.segment.stream(), time_ns};
    interval.remaining_ns = closes_ns - time_ns;
    gather_(reading);
  }
}

void IntervalAligner::OnWatermark(uint64_t time_ns) {
  const WallNs now_ns = WallNs{time_ns} + watermark_wall_offset_ns_.value_or(0);
  for (auto& [source, interval] : open_) {
    if (interval.closes_ns.size() < merged_sources_.value_or(1)) continue;
    const End& end = interval.end;
    if (now_ns > WallNs{end.time_ns} + end.stream->header.wall_offset_ns() + interval.remaining_ns)
      Write(interval);
  }
}

void IntervalAligner::WriteSingleReadings() {
  for (auto& [source, interval] : open_) {
    if (interval.remaining_ns == 0) Write(interval);
  }
}

void IntervalAligner::Finish() {
  for (auto& [source, interval] : open_) Write(interval);
}

void IntervalAligner::Write(Interval& interval) {
  if (!std::exchange(interval.closes_ns, {}).empty()) write_(interval.end);
}

}  // namespace tracerd::inline reports
