#include "client/cli/terminal.h"
#include "client/reports/events/views.h"
#include "lib/analysis/event_counts.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/formats/csv.h"
#include "lib/formats/json.h"
#include "lib/formats/text_table.h"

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
    const Counts shown(all.begin(), all.begin() + std::min<uint64_t>(all.size(), limit_));
    if (format_ == Format::kJson) {
      WriteJson(shown);
    } else if (format_ == Format::kCsv) {
      WriteCsv(shown);
    } else {
      WriteText(shown);
      if (shown.size() < all.size()) out_.Print("({} more rows)\n", all.size() - shown.size());
    }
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

  void WriteText(const Counts& counts) {
    std::vector<TextTable::Column> columns = {{"COUNT", TextTable::kRight}, {"EVENT"}};
    for (const std::string& name : by()) columns.push_back({name});
    TextTable table(std::move(columns));
    for (const auto& [key, count] : counts) {
      std::vector<std::string> cells = {FormatCount(count), key->event};
      for (const Value& value : key->values) {
        cells.push_back(value.kind == Value::kAbsent ? "-" : value.text);
      }
      table.AddRow(std::move(cells));
    }
    table.Write(out_);
  }

  void WriteJson(const Counts& counts) {
    for (const auto& [key, count] : counts) {
      JsonWriter json(out_);
      json.BeginLine("event_count");
      if (const auto host = std::ranges::find(by(), "host"); host != by().end()) {
        json.Key("host").String(key->values[host - by().begin()].text);
      }
      json.Key("event").String(key->event).Key("by").BeginObject();
      for (size_t i = 0; i < by().size(); ++i) {
        const Value& value = key->values[i];
        json.Key(by()[i]);
        value.kind == Value::kAbsent   ? json.Null()
        : value.kind == Value::kNumber ? json.Raw(value.text)
                                       : json.String(value.text);
      }
      json.EndObject().Key("count").Number(count).EndLine();
    }
  }

  void WriteCsv(const Counts& counts) {
    CsvWriter csv(out_);
    csv.Texts({"count", "event"});
    for (const std::string& name : by()) {
      csv.Text(name == "count" || name == "event" ? "fields." + name : name);
    }
    csv.EndRow();
    for (const auto& [key, count] : counts) {
      csv.Number(count).Text(key->event);
      for (const Value& value : key->values) csv.Text(value.text);
      csv.EndRow();
    }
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
