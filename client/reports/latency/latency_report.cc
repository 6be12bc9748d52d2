// The report on latency sources: calls as they come, and histograms for each interval.
#include <algorithm>

#include "client/reports/interval_report.h"
#include "client/reports/latency/latency_writers.h"
#include "client/reports/task_split.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/stream/schema.h"

namespace tracerd::inline reports::inline latency {
namespace {

constexpr size_t kDefaultHistograms = 8;

class LatencyReport : public IntervalReport {
 public:
  LatencyReport(const ReportRequest& request, size_t histograms)
      : IntervalReport(request, v1::SourceSpec::kLatency, kHistogramRows),
        out_(request.out),
        calls_(out_, request.format, CallShape()),
        latencies_(out_, request.format, LatencyShape()),
        histograms_(histograms),
        fold_({.by_host = by_host()}) {
    const bool has_calls = std::ranges::any_of(request.spec.sources(), [](const auto& source) {
      return source.has_latency() &&
             (source.latency().each() || source.latency().stack() || source.trigger());
    });
    shows_calls_ = request.view == "each" || (request.view.empty() && has_calls);
    // A CSV file has one set of columns.
    shows_histograms_ = request.view != "each" && !(shows_calls_ && calls_.is_csv());
  }

  void OnHeader(const StreamInfo& stream) override {
    IntervalReport::OnHeader(stream);
    if (latencies_.is_text()) WriteMethods(stream);
    (shows_calls_ ? calls_ : latencies_).WriteHeader();
  }

  void OnRows(const Rows& rows) override {
    if (rows.schema.type() != "call") return IntervalReport::OnRows(rows);
    if (!shows_calls_) return;
    if (!calls_.is_text()) return WriteCalls(rows, calls_);
    if (!std::exchange(wrote_columns_, true)) {
      out_.Append('\n');
      WriteCallsTextHeader(out_);
    }
    WriteCallsText(out_, rows);
  }

  void OnCleared(const StreamInfo& /*stream*/) override { fold_.Clear(); }

 private:
  void WriteMethods(const StreamInfo& stream) {
    const v1::Header& header = stream.header;
    for (int i = 0; i < std::min(header.grants_size(), header.spec().sources_size()); ++i) {
      const v1::LatencySpec& spec = header.spec().sources(i).latency();
      if (spec.functions().empty() && spec.from().empty()) continue;
      const std::string timed = spec.from().empty()
                                    ? fmt::format("{}", fmt::join(spec.functions(), ", "))
                                    : fmt::format("from {} to {}", spec.from(), spec.to());
      const std::string line =
          fmt::format("Timing {}{}{} (method: {})", timed, stream.host.empty() ? "" : " on ",
                      stream.host, FindProperty(header.grants(i).properties(), "method"));
      out_.Print("{}\n", Printable(line));
    }
  }

  void Gather(const Rows& rows) override { fold_.OnRows(rows); }

  void Write(std::optional<Interval> interval) override {
    const auto time_ns = interval ? std::optional(interval->end_ns) : std::nullopt;
    if (shows_histograms_ && latencies_.is_text()) {
      out_.Append('\n');
      if (interval) out_.Print("At {}:\n", FormatDuration(interval->elapsed_ns));
      wrote_columns_ = false;
    }
    if (shows_histograms_) WriteLatencies(fold_.series(), time_ns, histograms_, latencies_, out_);
    fold_.Clear();
  }

  Output& out_;
  ResultWriter calls_;
  ResultWriter latencies_;
  const size_t histograms_;
  LatencyFold fold_;
  bool shows_calls_ = false;
  bool shows_histograms_ = false;
  bool wrote_columns_ = false;
};

StatusOr<std::unique_ptr<Consumer>> MakeReport(const ReportRequest& request) {
  ASSIGN_OR_RETURN(const uint64_t histograms,
                   request.arguments.Number("histograms", kDefaultHistograms));
  return std::make_unique<LatencyReport>(request, histograms);
}

const Registered<ReportKind> kLatencyReport(
    {.name = "latency",
     .sources = {v1::SourceSpec::kLatency},
     .formats = TableFormats(),
     .views = {"latency", "each"},
     .by = WithTaskKeys(LatencyGroupingKeys()),
     .options = {{"histograms", 0, "N", "draw this many histograms, by total time (default 8)"}},
     .make = SplitByTask({std::string(kHistogramRows), "call"}, MakeReport)});

}  // namespace
}  // namespace tracerd::inline reports::inline latency
