#include "client/reports/interval_report.h"
#include "client/reports/syscalls/call_shape.h"
#include "client/reports/syscalls/views.h"
#include "lib/base/units.h"
#include "lib/formats/result_writer.h"

namespace tracerd::inline reports::inline syscall_reports {
namespace {

struct Total {
  uint64_t calls = 0;
  uint64_t errors = 0;
  uint64_t ns = 0;

  void Add(const Total& other) {
    calls += other.calls;
    errors += other.errors;
    ns += other.ns;
  }
};

class Summary : public IntervalReport {
 public:
  Summary(const ReportRequest& request, bool adds_listed)
      : IntervalReport(request, v1::SourceSpec::kSyscalls, kSyscallCountType),
        adds_listed_(adds_listed),
        out_(request.out),
        result_(out_, request.format,
                {.type = std::string(kSyscallCountType),
                 .columns = {"host", "time_ns", "name", "calls", "errors", "total_ns",
                             TextOnly("share"), TextOnly("each_ns")},
                 .table = {{"share", "% time", Style::kPercent},
                           {"total_ns", "time", Style::kDuration},
                           {"each_ns", "per call", Style::kDuration},
                           {"calls", "calls", Style::kCount},
                           {"errors", "errors", Style::kCount},
                           {"name", "syscall"},
                           Optional("host", "host")}}) {}

  void OnHeader(const StreamInfo& stream) override {
    IntervalReport::OnHeader(stream);
    result_.WriteHeader();
  }

  void OnRows(const Rows& rows) override {
    if (!adds_listed_ || rows.schema.type() != kSyscallType) return IntervalReport::OnRows(rows);
    for (size_t row = rows.begin; row < rows.end; ++row) {
      const Call call{rows, row, CallShape::Of(rows)};
      if (!call.has_returned()) continue;
      TotalFor(rows, rows.schema.name())
          .Add({1, call.has_failed(), call.has_duration() ? call.value(call.shape.duration) : 0});
    }
  }

  void OnCleared(const StreamInfo& /*stream*/) override { totals_.clear(); }

  Status Finish() override {
    RETURN_IF_ERROR(IntervalReport::Finish());
    // Listed calls belong to no interval.
    if (!totals_.empty()) Write(std::nullopt);
    return OkStatus();
  }

 private:
  // The host, if hosts are kept apart, and the call's name.
  using Key = std::pair<std::string, std::string>;

  Total& TotalFor(const Rows& rows, std::string_view name) {
    return totals_[{by_host() ? rows.segment.stream().host : "", std::string(name)}];
  }

  void Gather(const Rows& rows) override {
    const RowSchema& schema = rows.schema;
    for (size_t row = rows.begin; row < rows.end; ++row) {
      const auto value = [&](std::string_view field) {
        return rows.value(row, schema.Field(field));
      };
      TotalFor(rows, rows.text(row, schema.Field("name")))
          .Add({value("calls"), value("errors"), value("total_ns")});
    }
  }

  void Write(std::optional<Interval> interval) override {
    if (result_.is_text() && interval)
      out_.Print("\nAt {}:\n", FormatDuration(interval->elapsed_ns));
    if (result_.is_text() && totals_.empty()) return out_.Append("No system call returned.\n");
    std::vector<std::pair<Key, Total>> sorted(totals_.begin(), totals_.end());
    totals_.clear();
    std::ranges::stable_sort(sorted, std::greater(), [](const auto& one) { return one.second.ns; });
    Total all;
    for (const auto& [key, total] : sorted) all.Add(total);
    if (result_.is_text()) sorted.emplace_back(Key("", "total"), all);
    for (const auto& [key, total] : sorted) {
      const double share =
          static_cast<double>(total.ns) / std::max(static_cast<double>(all.ns), 1.0);
      result_.Row(NonEmpty(key.first),
                  OnlyIf{interval.has_value(), interval.value_or(Interval()).end_ns}, key.second,
                  total.calls, total.errors, total.ns, share,
                  total.ns / std::max<uint64_t>(total.calls, 1));
    }
    result_.EndTable();
  }

  const bool adds_listed_;
  Output& out_;
  ResultWriter result_;
  std::map<Key, Total> totals_;
};

}  // namespace

std::unique_ptr<Consumer> MakeSummary(const ReportRequest& request, bool adds_listed) {
  return std::make_unique<Summary>(request, adds_listed);
}

}  // namespace tracerd::inline reports::inline syscall_reports
