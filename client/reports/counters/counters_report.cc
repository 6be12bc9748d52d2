// The report on counters: each interval as it ends, or the totals at the end.
#include "client/reports/counters/counter_formats.h"
#include "client/reports/readings.h"
#include "client/reports/report.h"
#include "lib/spec/session_spec.h"

namespace tracerd::inline reports::inline counters {
namespace {

class CountersReport final : public Consumer {
 public:
  explicit CountersReport(const ReportRequest& request)
      : out_(request.out),
        format_(request.format),
        repeats_(!request.many_hosts && request.streams > 1),
        by_host_(request.many_hosts && request.arguments.Text("by") == "host"),
        wants_summary_(request.arguments.Has("summary")) {}

  void OnHeader(const StreamInfo& stream) override {
    if (streams_.empty()) {
      first_ = &stream;
      if (format_ == "csv") WriteCountersCsvHeader(out_);
    }
    streams_[stream.index] = &stream;
  }

  void OnRows(const Rows& rows) override {
    if (rows.schema.type() != "counter") return;
    const bool has_intervals = !repeats_ && rows.segment.spec().counters().interval_ns() != 0;
    if (!has_intervals || wants_summary_) totals_.Add(rows);
    if (!has_intervals) return;

    Interval& interval = intervals_[{rows.segment.stream().index, rows.segment.source()}];
    ForEachReading(rows, [&](uint64_t time_ns, const Rows& reading) {
      Gathered& gathered = interval[bounds_.ClosesNs(rows.segment, time_ns)];
      gathered.end_ns = time_ns;
      gathered.fold.Add(reading);
    });
    // A stream's rows come a batch at a time, so all but its last two readings are whole. This
    // keeps them coming when a slow host holds the watermark back.
    if (rows.segment.stream().host.empty()) return;
    while (interval.size() > 2) WriteFirst(interval);
  }

  void OnWatermark(uint64_t time_ns) override {
    for (auto& [key, interval] : intervals_) {
      const StreamInfo& stream = *streams_.at(key.first);
      const uint64_t shift_ns =
          static_cast<uint64_t>(stream.header.wall_offset_ns()) - first_->header.wall_offset_ns();
      while (!interval.empty() && interval.begin()->first + shift_ns < time_ns)
        WriteFirst(interval);
    }
  }

  void OnCleared(const StreamInfo& stream) override { totals_.ClearStream(stream.index); }

  Status Finish() override {
    for (auto& [key, interval] : intervals_) {
      while (!interval.empty()) WriteFirst(interval);
    }
    if (format_ == "text" && !intervals_.empty() && !totals_.totals().empty()) out_.Append('\n');
    std::vector<CounterLine> lines =
        repeats_ ? AverageCounterLines(totals_) : ListCounterLines(totals_);
    if (repeats_) streams_.try_emplace(0, first_);
    Write(std::move(lines), std::nullopt);
    return OkStatus();
  }

 private:
  struct Gathered {
    uint64_t end_ns = 0;
    CounterFold fold;
  };
  // The intervals that have not been written yet, by the time when they close.
  using Interval = std::map<uint64_t, Gathered>;

  void WriteFirst(Interval& interval) {
    const Gathered& first = interval.begin()->second;
    Write(ListCounterLines(first.fold), first.end_ns);
    interval.erase(interval.begin());
  }

  void Write(std::vector<CounterLine> lines, std::optional<uint64_t> time_ns) {
    if (lines.empty()) return;
    DeriveFigures(lines, CoversEveryTask(first_->header.spec().target()));
    const bool compares_hosts = by_host_ && !time_ns;
    if (compares_hosts) {
      std::stable_sort(lines.begin(), lines.end(), [](const auto& a, const auto& b) {
        return std::tie(a.key.source, a.key.index, b.total.reading.value) <
               std::tie(b.key.source, b.key.index, a.total.reading.value);
      });
    }
    const auto write = format_ == "json"  ? WriteCountersJson
                       : format_ == "csv" ? WriteCountersCsv
                                          : WriteCountersText;
    write({lines, streams_, time_ns, compares_hosts}, out_);
  }

  Output& out_;
  const std::string format_;
  const bool repeats_;
  const bool by_host_;
  const bool wants_summary_;
  std::map<size_t, const StreamInfo*> streams_;
  // The reader gives watermarks in this stream's clock.
  const StreamInfo* first_ = nullptr;
  CounterFold totals_;
  IntervalBounds bounds_;
  // By stream and source.
  std::map<std::pair<size_t, uint32_t>, Interval> intervals_;
};

StatusOr<std::unique_ptr<Consumer>> MakeReport(const ReportRequest& request) {
  // Beside other sources, --by may be meant for one of their reports.
  if (request.spec.sources_size() == 1) {
    RETURN_IF_ERROR(request.arguments.Choice("by", {"host"}).status());
  }
  return std::make_unique<CountersReport>(request);
}

const Registered<ReportKind> kCounters({
    .name = "counters",
    .sources = {v1::SourceSpec::kCounters},
    .formats = {"text", "json", "csv"},
    .options = {{"summary", 0, "", "after the intervals of -I, also give the totals"},
                {"by", 0, "KEY", "host: put the hosts side by side, highest first"}},
    .make = MakeReport,
});

}  // namespace
}  // namespace tracerd::inline reports::inline counters
