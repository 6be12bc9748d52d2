// The latencies of each disk, for reads, writes, flushes and discards.
#include "client/reports/events/watch_views.h"
#include "client/reports/histogram_text.h"
#include "client/reports/interval_report.h"
#include "lib/analysis/latency_fold.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

namespace tracerd::inline reports::inline events {
namespace {

ResultShape DiskShape() {
  using enum Style;
  return {
      .type = "disk_latency",
      .columns = {"host", "time_ns", "device", "operation", "count", "unfinished", "partial",
                  "mean_ns", "p50_ns", "p90_ns", "p99_ns", "max_ns", "sum_ns", JsonOnly("buckets")},
      .table = {Optional("host", "host"),
                {"device", "device"},
                {"operation", "operation"},
                {"count", "requests", kCount},
                {"mean_ns", "mean", kDuration},
                {"p50_ns", "p50", kDuration},
                {"p90_ns", "p90", kDuration},
                {"p99_ns", "p99", kDuration},
                {"max_ns", "max", kDuration},
                {"unfinished", "unfinished", kCount}}};
}

// A histogram is named as in "disk read".
std::string_view OperationOf(const LatencyKey& key) {
  return std::string_view(key.function).substr(key.function.find(' ') + 1);
}

class DiskLatencies : public IntervalReport {
 public:
  explicit DiskLatencies(const ReportRequest& request)
      : IntervalReport(request, v1::SourceSpec::kWatch, kDiskHistogramRows),
        out_(request.out),
        result_(out_, request.format, DiskShape()),
        // Two hosts' disks of one name have nothing in common.
        fold_({.by_host = true}) {}

  void OnHeader(const StreamInfo& stream) override {
    IntervalReport::OnHeader(stream);
    result_.WriteHeader();
  }
  void OnCleared(const StreamInfo& /*stream*/) override { fold_.Clear(); }

 private:
  using Entry = LatencyFold::Series::value_type;

  void Gather(const Rows& rows) override { fold_.OnRows(rows); }

  void Write(std::optional<Interval> interval) override {
    std::vector<const Entry*> entries;
    for (const Entry& entry : fold_.series()) {
      if (!entry.first.group.empty()) entries.push_back(&entry);
    }
    std::ranges::stable_sort(entries, {}, [](const Entry* entry) {
      return std::tie(entry->first.host, entry->first.group);
    });
    if (result_.is_text()) {
      out_.Append('\n');
      if (interval) out_.Print("At {}:\n", FormatDuration(interval->elapsed_ns));
      if (entries.empty()) out_.Append("No requests.\n");
    }
    for (const Entry* entry : entries) AddRow(entry->first, entry->second, interval);
    if (!entries.empty()) result_.EndTable();
    for (const Entry* entry : entries) {
      const auto& [key, latencies] = *entry;
      if (!result_.is_text() || latencies.durations_ns.count() == 0) continue;
      out_.Print("\n{} {}{}{}\n", Printable(key.group), Printable(OperationOf(key)),
                 key.host.empty() ? "" : ", on ", Printable(key.host));
      DrawHistogram(out_, latencies.durations_ns);
    }
    fold_.Clear();
  }

  void AddRow(const LatencyKey& key, const Latencies& latencies, std::optional<Interval> interval) {
    const Histogram& histogram = latencies.durations_ns;
    result_.Put(NonEmpty(key.host),
                OnlyIf{interval.has_value(), interval.value_or(Interval()).end_ns}, key.group,
                OperationOf(key), histogram.count(), latencies.unfinished, latencies.partial);
    for (const uint64_t figure_ns :
         {histogram.mean(), histogram.Percentile(50), histogram.Percentile(90),
          histogram.Percentile(99), histogram.max()}) {
      result_.Put(NullUnless(histogram.count() != 0, figure_ns));
    }
    result_.Row(histogram.sum(), BucketsCell(histogram));
  }

  Output& out_;
  ResultWriter result_;
  LatencyFold fold_;
};

}  // namespace

std::unique_ptr<Consumer> MakeDiskLatencies(const ReportRequest& request) {
  return std::make_unique<DiskLatencies>(request);
}

}  // namespace tracerd::inline reports::inline events
