#include <span>

#include "client/cli/terminal.h"
#include "client/reports/events/views.h"
#include "lib/analysis/event_counts.h"
#include "lib/base/text.h"
#include "lib/formats/result_writer.h"

namespace tracerd::inline reports::inline events {
namespace {

using Counts = std::vector<EventCounts::Count>;
using Value = EventCounts::Value;

class CountView : public EventCounts {
 public:
  CountView(const ReportRequest& request, uint64_t limit)
      : EventCounts(request.by.keys, SIZE_MAX,
                    [this](const auto&... absence) { NoteAbsent(absence...); }),
        out_(request.out),
        format_(request.format),
        limit_(limit) {}

  Status Finish() override {
    const Counts all = Sorted();
    const size_t shown = std::min<uint64_t>(all.size(), limit_);
    ResultWriter result(out_, format_, Shape());
    result.WriteHeader();
    for (const auto& [key, count] : std::span(all).first(shown)) AddRow(*key, count, result);
    result.EndTable(shown == all.size() ? "" : fmt::format("({} more rows)\n", all.size() - shown));
    return OkStatus();
  }

 private:
  // Said at once, since the counts may be a long time coming; and once, since `-e '*'` is common.
  void NoteAbsent(const std::string& event, const std::string& name,
                  const std::vector<std::string>& names) {
    if (!noted_.insert(name).second) return;
    PrintNote(Printable(
        fmt::format("--by: {} has no field '{}'{}", event, name, DidYouMean(name, names))));
  }

  // JSON has the values of --by in one object, and the other formats have a column for each.
  ResultShape Shape() const {
    ResultShape shape{
        .type = "event_count",
        .columns = {JsonOnly("host"), CsvOnly("count"), "event", JsonOnly("by"), JsonOnly("count")},
        .table = {{"count", "COUNT", Style::kCount}, {"event", "EVENT"}}};
    for (const std::string& name : by()) {
      shape.columns.push_back(
          CsvOnly(name == "count" || name == "event" ? "fields." + name : name));
      shape.table.push_back({shape.columns.back().key, name});
    }
    return shape;
  }

  void AddRow(const Key& key, uint64_t count, ResultWriter& result) const {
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

StatusOr<std::unique_ptr<Consumer>> MakeCountView(const ReportRequest& request) {
  ASSIGN_OR_RETURN(const uint64_t limit, request.arguments.Number("limit", UINT64_MAX));
  return std::make_unique<CountView>(request, limit);
}

}  // namespace tracerd::inline reports::inline events
