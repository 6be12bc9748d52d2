// The report on counters: each interval as it ends, or the totals at the end.
#include "client/reports/counters/counter_formats.h"
#include "client/reports/counters/perf_columns.h"
#include "client/reports/interval_aligner.h"
#include "client/reports/task_split.h"
#include "lib/spec/session_spec.h"

namespace tracerd::inline reports::inline counters {
namespace {

class CountersReport final : public Consumer {
 public:
  explicit CountersReport(const ReportRequest& request)
      : out_(request.out),
        grouper_(request.by.keys),
        result_(request.out, request.format, CounterShape(grouper_)),
        repeats_(!request.many_hosts && request.streams > 1),
        by_host_(request.many_hosts && request.by.by_host()),
        wants_summary_(request.arguments.Has("summary")),
        separator_(request.format == Format::kJson ? ""
                                                   : request.arguments.Text("field-separator")) {
    if (separator_ == "\\t") separator_ = "\t";
  }

  void OnHeader(const StreamInfo& stream) override {
    if (streams_.empty()) first_ = &stream;
    if (separator_.empty()) result_.WriteHeader();
    streams_[stream.index] = &stream;
    aligner_.OnHeader(stream);
  }

  void OnRows(const Rows& rows) override {
    if (rows.schema.type() != "counter") return;
    if (rows.schema.Field("value") != kNoField) status_.Update(grouper_.Check(rows.schema));
    if (!status_.ok()) return;
    const bool has_intervals = !repeats_ && rows.segment.spec().counters().interval_ns() != 0;
    if (!has_intervals || wants_summary_) totals_.Add(rows, grouper_);
    if (has_intervals) aligner_.Add(rows);
  }

  void OnWatermark(uint64_t time_ns) override { aligner_.OnWatermark(time_ns); }
  void OnCleared(const StreamInfo& stream) override { totals_.ClearStream(stream.index); }

  Status Finish() override {
    RETURN_IF_ERROR(status_);
    aligner_.Finish();
    if (result_.is_text() && !intervals_.empty() && !totals_.totals().empty()) out_.Append('\n');
    std::vector<CounterLine> lines =
        repeats_ ? AverageCounterLines(totals_) : ListCounterLines(totals_);
    if (repeats_) streams_.try_emplace(0, first_);
    Write(std::move(lines), std::nullopt);
    return OkStatus();
  }

 private:
  void Write(std::vector<CounterLine> lines, std::optional<uint64_t> time_ns) {
    if (lines.empty()) return;
    DeriveFigures(lines, CoversEveryTask(first_->header.spec().target()) && grouper_.empty());
    const bool compares_hosts = by_host_ && !time_ns;
    if (compares_hosts) {
      std::stable_sort(lines.begin(), lines.end(), [](const auto& a, const auto& b) {
        return std::tie(a.key.source, a.key.index, b.total.reading.value) <
               std::tie(b.key.source, b.key.index, a.total.reading.value);
      });
    }
    const CounterSheet sheet{lines, streams_, time_ns, compares_hosts, grouper_};
    separator_.empty() ? WriteCounters(sheet, result_) : WritePerfColumns(sheet, separator_, out_);
  }

  Output& out_;
  const TaskGrouper grouper_;
  Status status_;
  ResultWriter result_;
  const bool repeats_;
  const bool by_host_;
  const bool wants_summary_;
  // Unless it is empty, the columns are perf's.
  std::string separator_;
  std::map<size_t, const StreamInfo*> streams_;
  const StreamInfo* first_ = nullptr;
  CounterFold totals_;
  std::map<IntervalAligner::SourceId, CounterFold> intervals_;
  IntervalAligner aligner_{[this](const Rows& reading) {
                             intervals_[IntervalAligner::SourceOf(reading)].Add(reading, grouper_);
                           },
                           [this](const IntervalAligner::End& end) {
                             Write(ListCounterLines(std::exchange(intervals_[end.source], {})),
                                   end.time_ns);
                           }};
};

StatusOr<std::unique_ptr<Consumer>> MakeReport(const ReportRequest& request) {
  if (request.arguments.Has("field-separator") &&
      request.arguments.Text("field-separator").empty()) {
    return Invalid("-x needs a separator, as in -x,");
  }
  return std::make_unique<CountersReport>(request);
}

const Registered<ReportKind> kCounters({
    .name = "counters",
    .sources = {v1::SourceSpec::kCounters},
    .formats = TableFormats(),
    .by = WithTaskKeys({kByHost}),
    .options = {{"summary", 0, "", "after the intervals of -I, also give the totals"},
                {"field-separator", 'x', "SEP",
                 "write the columns of `perf stat -x`, with this between them"}},
    .make = MakeReport,
});

}  // namespace
}  // namespace tracerd::inline reports::inline counters
