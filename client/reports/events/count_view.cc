#include <span>

#include "client/cli/terminal.h"
#include "client/reports/events/views.h"
#include "lib/analysis/event_counts.h"
#include "lib/analysis/fold_room.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/formats/result_writer.h"

namespace tracerd::inline reports::inline events {
namespace {

using CountedKeys = std::vector<EventCounts::Count>;
using Value = EventCounts::Value;

class CountView : public EventCounts {
 public:
  CountView(const ReportRequest& request, std::string_view row_type, uint64_t limit)
      : EventCounts(request.by.keys, kDefaultBytes,
                    // A watch's fields are known, and checked, before it starts.
                    [this, row_type](const auto&... absence) {
                      if (row_type == kEventType) NoteAbsent(absence...);
                    }),
        out_(request.out),
        format_(request.format),
        limit_(limit) {
    SetRowType(row_type);
    SetSummedField(request.arguments.Text("sum"));
  }

  Status Finish() override {
    const CountedKeys all = Sorted();
    const size_t shown = std::min<uint64_t>(all.size(), limit_);
    ResultWriter result(out_, format_, Shape());
    result.WriteHeader();
    for (const Count& total : std::span(all).first(shown)) AddRow(total, result);
    result.EndTable(shown == all.size() ? "" : fmt::format("({} more rows)\n", all.size() - shown));
    if (const Total& error = max_error(); error.count != 0) {
      FoldLedger::Note(fmt::format(
          "there were too many different values, so the rarest are in [other]; each other row's "
          "count is at most {} too low{}",
          FormatCount(error.count),
          error.sum ? fmt::format(", and its sum at most {} off", SumText(error.sum)) : ""));
    }
    return OkStatus();
  }

 private:
  // Said at once, since the counts may be a long time coming; and once, since `-e '*'` is common.
  void NoteAbsent(const std::string& event, const std::string& name,
                  const std::vector<std::string>& names) {
    if (!noted_.insert(name).second) return;
    const bool is_summed = name == summed();
    PrintNote(
        Printable(fmt::format("--{}: {} has no {} '{}'{}", is_summed ? "sum" : "by", event,
                              is_summed ? "number" : "field", name, DidYouMean(name, names))));
  }

  // JSON has the values of --by in one object, and the other formats have a column for each.
  ResultShape Shape() const {
    ResultShape shape{
        .type = "event_count",
        .columns = {JsonOnly("host"), CsvOnly("count"), "event", JsonOnly("by"), JsonOnly("count")},
        .table = {{"count", "COUNT", Style::kCount}, {"event", "EVENT"}}};
    if (!summed().empty()) {
      shape.columns.emplace_back("sum");
      shape.table.insert(shape.table.begin(), {"sum", "SUM", Style::kRight});
    }
    for (const std::string& name : by()) {
      const bool is_taken =
          name == "count" || name == "event" || (name == "sum" && !summed().empty());
      shape.columns.push_back(CsvOnly(is_taken ? "fields." + name : name));
      shape.table.push_back({shape.columns.back().key, name});
    }
    return shape;
  }

  std::string SumText(std::optional<int64_t> sum) const {
    if (!sum) return "-";
    if (*sum < 0) return "-" + FormatCount(-static_cast<uint64_t>(*sum));
    return summed().ends_with("_ns") ? FormatDuration(*sum) : FormatCount(*sum);
  }

  void AddRow(const Count& total, ResultWriter& result) const {
    const Key& key = *total.key;
    const uint64_t count = total.count;
    const auto write_values = [&](JsonWriter& json) {
      json.BeginObject();
      for (size_t i = 0; const Value& value : key.values) {
        json.Key(by()[i++]);
        value.kind == Value::kAbsent   ? json.Null()
        : value.kind == Value::kNumber ? json.Raw(value.text)
                                       : json.String(value.text);
      }
      json.EndObject();
    };
    const size_t host = std::ranges::find(by(), kByHost) - by().begin();
    const bool has_host = host < by().size();
    result.Put(OnlyIf{has_host, has_host ? key.values[host].text : ""}, count, key.event,
               Nested{write_values}, count);
    if (!summed().empty()) result.Put(ShownAs{total.sum, SumText(total.sum)});
    for (const Value& value : key.values)
      result.Put(NullUnless(value.kind != Value::kAbsent, value.text));
    result.Row();
  }

  Output& out_;
  Format format_;
  uint64_t limit_;
  std::set<std::string> noted_;
};

}  // namespace

std::vector<Option> CountOptions() {
  return {{"limit", 0, "N", "show at most this many rows"},
          {"sum", 0, "FIELD", "beside the counts, add up this field, and sort by it"}};
}

StatusOr<std::unique_ptr<Consumer>> MakeCountView(const ReportRequest& request,
                                                  std::string_view row_type) {
  if (request.arguments.Has("sum") && request.arguments.Text("sum").empty()) {
    return Invalid("--sum needs a field");
  }
  ASSIGN_OR_RETURN(const uint64_t limit, request.arguments.Number("limit", UINT64_MAX));
  return std::make_unique<CountView>(request, row_type, limit);
}

}  // namespace tracerd::inline reports::inline events
