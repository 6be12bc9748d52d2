// The report on calls sources: how often each function was called, and by whom.
#include <algorithm>

#include "client/reports/interval_report.h"
#include "client/reports/task_split.h"
#include "lib/analysis/fold_limits.h"
#include "lib/base/units.h"
#include "lib/formats/result_writer.h"
#include "lib/stream/batch_builder.h"
#include "lib/stream/frame_names.h"
#include "lib/stream/schema.h"
#include "lib/stream/task_labels.h"

namespace tracerd::inline reports::inline latency {
namespace {

struct Callee {
  std::string host;
  std::string function;
  std::string module;

  auto operator<=>(const Callee&) const = default;
};

struct Counts {
  uint64_t total = 0;
  std::map<std::string, uint64_t> by_caller;
  FoldRoom room{kCallerLimit};
  // The function's probes were detached before the end.
  bool partial = false;
};

using CalleeCounts = std::pair<const Callee, Counts>;

// Pointers to a map's entries, with the highest `count(value)` first.
template <typename Map, typename Count>
auto MostFirst(const Map& map, Count count) {
  std::vector<const typename Map::value_type*> entries;
  for (const auto& entry : map) entries.push_back(&entry);
  std::ranges::stable_sort(entries, std::greater<>(),
                           [&](const auto* entry) { return std::invoke(count, entry->second); });
  return entries;
}

class CountsReport : public IntervalReport {
 public:
  explicit CountsReport(const ReportRequest& request)
      : IntervalReport(request, v1::SourceSpec::kCalls, "call_count"),
        out_(request.out),
        format_(request.format) {}

  void OnHeader(const StreamInfo& stream) override {
    IntervalReport::OnHeader(stream);
    if (!std::exchange(wrote_columns_, true)) ResultWriter(out_, format_, Shape()).WriteHeader();
  }

  // A subscriber that fell behind, or came too late, has missed some of the deltas.
  void OnLoss(const StreamInfo& /*stream*/, const v1::Loss& loss) override {
    lower_bound_ |= loss.stage() == kSubscriberStage || loss.stage() == "history";
  }
  void OnCleared(const StreamInfo& /*stream*/) override { counts_.clear(); }

 private:
  void Gather(const Rows& rows) override {
    const Segment& segment = rows.segment;
    const int function = rows.schema.Field("function");
    const int caller = rows.schema.Field("caller");
    const int count = rows.schema.Field("count");
    const bool has_callers = rows.schema.Field(kProcessField) == kNoField;
    const Properties& properties = rows.schema.proto().properties();
    const bool partial = FindProperty(properties, "partial") == "1";
    lower_bound_ |= !partial && FindProperty(properties, "lower_bound") == "1";
    for (size_t row = rows.begin; row < rows.end; ++row) {
      const v1::Frame& entry = segment.frame(rows.value(row, function));
      Counts& counts = counts_[{by_host() ? segment.stream().host : "", FrameName(segment, entry),
                                segment.module(entry.module()).path()}];
      counts.partial |= partial;
      if (rows.value(row, count) == 0) continue;
      counts.total += rows.value(row, count);
      std::string name =
          has_callers ? FrameName(segment, segment.frame(rows.value(row, caller))) : "[any]";
      if (!counts.by_caller.contains(name) && !counts.room.Take()) name = kOtherName;
      counts.by_caller[name] += rows.value(row, count);
    }
  }

  ResultShape Shape() const {
    return {.columns = {"host", "time_ns", "function", "module", "caller", "count", "lower_bound",
                        JsonOnly("partial"), TextOnly("total")},
            .table = {{"total", lower_bound_ ? "calls, at least" : "calls", Style::kCount},
                      {"function", "function"},
                      {"count", "from caller", Style::kCount},
                      {"caller", "caller"}}};
  }

  void Write(std::optional<Interval> interval) override {
    ResultWriter result(out_, format_, Shape());
    if (result.is_text() && interval)
      out_.Print("\nAt {}:\n", FormatDuration(interval->elapsed_ns));
    if (result.is_text() && counts_.empty()) return out_.Append("No calls.\n");
    for (const auto* entry : MostFirst(counts_, &Counts::total)) AddRows(*entry, interval, result);
    result.EndTable();
    counts_.clear();
  }

  // JSON has a line for the function's total, and text has the total beside its first caller.
  void AddRows(const CalleeCounts& entry, std::optional<Interval> interval,
               ResultWriter& result) const {
    const auto& [callee, counts] = entry;
    std::string label = callee.function + (callee.host.empty() ? "" : " on " + callee.host) +
                        (counts.partial ? " (partial)" : "");
    bool is_first = true;
    const auto add = [&](OnlyIf<std::string_view> caller, uint64_t count) {
      result.SetType(caller.present ? "call_count" : "call_total");
      result.Row(NonEmpty(callee.host),
                 OnlyIf{interval.has_value(), interval.value_or(Interval()).end_ns},
                 ShownAs{callee.function, std::exchange(label, "")}, callee.module, caller,
                 OnlyIf{caller.present || !result.is_text(), count},
                 BitCell{lower_bound_ || counts.partial}, counts.partial,
                 OnlyIf{std::exchange(is_first, false), counts.total});
    };
    if (format_ == Format::kJson || (result.is_text() && counts.by_caller.empty()))
      add({}, counts.total);
    for (const auto* arc : MostFirst(counts.by_caller, std::identity()))
      add({true, arc->first}, arc->second);
  }

  Output& out_;
  const Format format_;
  std::map<Callee, Counts> counts_;
  bool lower_bound_ = false;
  bool wrote_columns_ = false;
};

const Registered<ReportKind> kCountsReport(
    {.name = "calls",
     .sources = {v1::SourceSpec::kCalls},
     .formats = TableFormats(),
     .views = {"arcs"},
     .by = WithTaskKeys({kByHost}),
     .make = SplitByTask({"call_count"},
                         [](const ReportRequest& request) -> StatusOr<std::unique_ptr<Consumer>> {
                           return std::make_unique<CountsReport>(request);
                         })});

}  // namespace
}  // namespace tracerd::inline reports::inline latency
