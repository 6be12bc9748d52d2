#include "client/reports/latency/interval_report.h"

#include <algorithm>

#include "client/reports/readings.h"

namespace tracerd::inline reports::inline latency {

IntervalReport::IntervalReport(const ReportRequest& request, v1::SourceSpec::KindCase kind,
                               std::string_view row_type)
    : row_type_(row_type),
      by_host_(request.many_hosts && std::ranges::count(request.arguments.List("by"), "host") > 0) {
  for (const v1::SourceSpec& source : request.spec.sources()) {
    if (source.kind_case() != kind || source.trigger()) continue;
    producers_ += request.streams;
    has_intervals_ |= source.latency().interval_ns() != 0 || source.calls().interval_ns() != 0;
  }
}

void IntervalReport::OnHeader(const StreamInfo& stream) {
  if (!watermark_wall_offset_ns_) watermark_wall_offset_ns_ = stream.header.wall_offset_ns();
  if (stream.index != 0 && start_ns_ != 0) return;
  start_ns_ = stream.header.start_ns();
  wall_offset_ns_ = stream.header.wall_offset_ns();
}

void IntervalReport::OnRows(const Rows& rows) {
  if (rows.schema.type() != row_type_) return;
  if (!has_intervals_) return Gather(rows);
  const StreamInfo& stream = rows.segment.stream();
  const std::pair producer(stream.index, rows.segment.source());
  ForEachReading(rows, [&](uint64_t time_ns, const Rows& reading) {
    const uint64_t closes_ns = bounds_.ClosesNs(rows.segment, time_ns);
    if (gathered_.try_emplace(producer, closes_ns).first->second != closes_ns) {
      EndInterval();
      gathered_[producer] = closes_ns;
    }
    const uint64_t end_ns = time_ns + stream.header.wall_offset_ns() - wall_offset_ns_;
    interval_ = {end_ns, end_ns - std::min(end_ns, start_ns_)};
    closes_ns_ = end_ns + (closes_ns - time_ns);
    Gather(reading);
  });
}

void IntervalReport::OnWatermark(uint64_t time_ns) {
  time_ns = time_ns + watermark_wall_offset_ns_.value_or(0) - wall_offset_ns_;
  if (gathered_.size() >= producers_ && time_ns > closes_ns_) EndInterval();
}

void IntervalReport::EndInterval() {
  if (gathered_.empty()) return;
  gathered_.clear();
  Write(interval_);
}

Status IntervalReport::Finish() {
  if (has_intervals_) {
    EndInterval();
  } else if (producers_ != 0) {
    Write(std::nullopt);
  }
  return OkStatus();
}

}  // namespace tracerd::inline reports::inline latency
