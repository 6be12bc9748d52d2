// The report on calls sources: how often each function was called, and by whom.
#include <algorithm>

#include "client/reports/latency/interval_report.h"
#include "lib/base/units.h"
#include "lib/formats/csv.h"
#include "lib/formats/json.h"
#include "lib/formats/text_table.h"
#include "lib/stream/batch_builder.h"
#include "lib/stream/frame_names.h"
#include "lib/stream/schema.h"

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
  // The function's probes were detached before the end.
  bool partial = false;
};

using Entry = std::pair<const Callee, Counts>;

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
    if (format_ != Format::kCsv || std::exchange(wrote_columns_, true)) return;
    CsvWriter(out_)
        .Texts({"host", "time_ns", "function", "module", "caller", "count", "lower_bound"})
        .EndRow();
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
      counts.by_caller[FrameName(segment, segment.frame(rows.value(row, caller)))] +=
          rows.value(row, count);
    }
  }

  void Write(std::optional<Interval> interval) override {
    if (format_ == Format::kText) {
      WriteText(interval);
    } else {
      for (const auto* entry : MostFirst(counts_, &Counts::total)) {
        const auto& [callee, counts] = *entry;
        if (format_ == Format::kJson) WriteJson(interval, *entry, nullptr, counts.total);
        for (const auto* arc : MostFirst(counts.by_caller, std::identity())) {
          format_ == Format::kJson ? WriteJson(interval, *entry, &arc->first, arc->second)
                                   : WriteCsv(interval, *entry, arc->first, arc->second);
        }
      }
    }
    counts_.clear();
  }

  void WriteText(std::optional<Interval> interval) {
    if (interval) out_.Print("\nAt {}:\n", FormatDuration(interval->elapsed_ns));
    if (counts_.empty()) return out_.Append("No calls.\n");
    TextTable table({{lower_bound_ ? "calls, at least" : "calls", TextTable::kRight},
                     {"function"},
                     {"from caller", TextTable::kRight},
                     {"caller"}});
    for (const auto* entry : MostFirst(counts_, &Counts::total)) {
      const auto& [callee, counts] = *entry;
      std::string total = FormatCount(counts.total);
      std::string name = callee.function + (callee.host.empty() ? "" : " on " + callee.host);
      if (counts.partial) name += " (partial)";
      if (counts.by_caller.empty()) table.AddRow({total, name, "", ""});
      for (const auto* arc : MostFirst(counts.by_caller, std::identity())) {
        table.AddRow({std::exchange(total, ""), std::exchange(name, ""), FormatCount(arc->second),
                      arc->first});
      }
    }
    table.Write(out_);
  }

  // Without a caller it is the function's total.
  void WriteJson(std::optional<Interval> interval, const Entry& entry, const std::string* caller,
                 uint64_t count) {
    const auto& [callee, counts] = entry;
    JsonWriter json(out_);
    json.BeginLine(caller ? "call_count" : "call_total", callee.host);
    if (interval) json.Key("time_ns").Number(interval->end_ns);
    json.Key("function").String(callee.function).Key("module").String(callee.module);
    if (caller) json.Key("caller").String(*caller);
    json.Key("count").Number(count).Key("lower_bound").Bool(lower_bound_ || counts.partial);
    json.Key("partial").Bool(counts.partial).EndLine();
  }

  void WriteCsv(std::optional<Interval> interval, const Entry& entry, const std::string& caller,
                uint64_t count) {
    const auto& [callee, counts] = entry;
    CsvWriter csv(out_);
    csv.Text(callee.host);
    interval ? csv.Number(interval->end_ns) : csv.Empty();
    csv.Texts({callee.function, callee.module, caller}).Number(count);
    csv.Number(lower_bound_ || counts.partial).EndRow();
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
     .by = {kByHost},
     .make = [](const ReportRequest& request) -> StatusOr<std::unique_ptr<Consumer>> {
       return std::make_unique<CountsReport>(request);
     }});

}  // namespace
}  // namespace tracerd::inline reports::inline latency
