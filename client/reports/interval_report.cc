#include "client/reports/interval_report.h"

#include <algorithm>

#include "client/reports/readings.h"

namespace tracerd::inline reports {
namespace {

// Those with a trigger only list calls.
std::vector<v1::SourceSpec> SummingSources(const v1::SessionSpec& spec,
                                           v1::SourceSpec::KindCase kind) {
  std::vector<v1::SourceSpec> sources;
  for (const v1::SourceSpec& source : spec.sources()) {
    if (source.kind_case() == kind && !source.trigger()) sources.push_back(source);
  }
  return sources;
}

}  // namespace

IntervalReport::IntervalReport(const ReportRequest& request, v1::SourceSpec::KindCase kind,
                               std::string_view row_type)
    : row_type_(row_type),
      by_host_(request.many_hosts && request.by.by_host()),
      sources_(SummingSources(request.spec, kind).size() * request.streams),
      aligner_([this](const Rows& reading) { Gather(reading); },
               [this](const auto& end) { WriteInterval(end); }, sources_) {
  for (const v1::SourceSpec& source : SummingSources(request.spec, kind))
    has_intervals_ |= IntervalOf(source) != 0;
}

void IntervalReport::OnHeader(const StreamInfo& stream) {
  aligner_.OnHeader(stream);
  if (stream.index != 0 && start_ns_ != 0) return;
  start_ns_ = stream.header.start_ns();
  wall_offset_ns_ = stream.header.wall_offset_ns();
}

void IntervalReport::OnRows(const Rows& rows) {
  if (rows.schema.type() != row_type_) return;
  has_intervals_ ? aligner_.Add(rows) : Gather(rows);
}

void IntervalReport::WriteInterval(const IntervalAligner::End& end) {
  const uint64_t end_ns = end.time_ns + end.stream->header.wall_offset_ns() - wall_offset_ns_;
  Write(Interval{end_ns, end_ns - std::min(end_ns, start_ns_)});
}

Status IntervalReport::Finish() {
  aligner_.Finish();
  if (!has_intervals_ && sources_ != 0) Write(std::nullopt);
  return OkStatus();
}

}  // namespace tracerd::inline reports
