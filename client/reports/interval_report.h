// A report on rows of interval deltas. It gathers one interval of every source and host, has that
// written, and goes on to the next; without an interval in the spec, it writes once, at the end.
#pragma once

#include <optional>

#include "client/reports/interval_aligner.h"
#include "client/reports/report.h"

namespace tracerd::inline reports {

class IntervalReport : public Consumer {
 public:
  bool wants_order() const override { return true; }
  void OnHeader(const StreamInfo& stream) override;
  void OnRows(const Rows& rows) override;
  void OnWatermark(uint64_t time_ns) override { aligner_.OnWatermark(time_ns); }
  Status Finish() override;

 protected:
  struct Interval {
    uint64_t end_ns = 0;
    // From the start of the session.
    uint64_t elapsed_ns = 0;
  };

  // Gathers the rows of schema type `row_type`, which sources of `kind` write.
  IntervalReport(const ReportRequest& request, v1::SourceSpec::KindCase kind,
                 std::string_view row_type);

  bool has_intervals() const { return has_intervals_; }
  bool by_host() const { return by_host_; }

  virtual void Gather(const Rows& rows) = 0;
  // Writes what was gathered, and forgets it.
  virtual void Write(std::optional<Interval> interval) = 0;

 private:
  void WriteInterval(const IntervalAligner::End& end);

  std::string_view row_type_;
  bool has_intervals_ = false;
  bool by_host_;
  // How many sources, over all streams, add to an interval.
  const size_t sources_;
  IntervalAligner aligner_;
  // Times are written in the clock of the host that was named first.
  uint64_t start_ns_ = 0;
  int64_t wall_offset_ns_ = 0;
};

}  // namespace tracerd::inline reports
