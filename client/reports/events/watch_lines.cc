// A line for each event that a watch has seen. Its text is no table, since each is shown as it
// comes.
#include "client/reports/events/watch_views.h"
#include "lib/base/clock.h"
#include "lib/base/quoted.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/formats/json_labels.h"
#include "lib/formats/result_writer.h"
#include "lib/stream/schema.h"
#include "lib/stream/task_groups.h"

namespace tracerd::inline reports::inline events {
namespace {

using Fields = std::vector<WatchField>;

// Where one schema has the task and each of the fields.
struct Columns {
  Columns(const RowSchema& schema, const Fields& fields)
      : cpu(schema.Field("cpu")),
        pid(schema.Field("pid")),
        tid(schema.Field("tid")),
        comm(schema.Field("comm")),
        labels(LabelsField(schema)) {
    for (const WatchField& field : fields) own.push_back(schema.OwnField(field.name));
  }

  int cpu, pid, tid, comm, labels;
  std::vector<int> own;
};

// A word is in quotes wherever it would otherwise look like none, or like several.
std::string CommandLine(std::string_view words) {
  std::string line;
  for (const std::string_view word : Split(words, '\0')) {
    if (!line.empty()) line += ' ';
    if (word.empty() || word.find_first_of(" \"") != word.npos || Printable(word) != word) {
      AppendQuoted(line, word);
    } else {
      line += word;
    }
  }
  return line;
}

// fmt decodes UTF-8 to find a text's width, which for ASCII costs more than all else in a line.
void AppendPadded(std::string& line, std::string_view text, size_t width, bool is_right) {
  if (std::ranges::any_of(text, [](unsigned char byte) { return byte >= 0x80; })) {
    line += is_right ? fmt::format("{:>{}}", text, width) : fmt::format("{:<{}}", text, width);
    return;
  }
  const size_t padding = width - std::min(width, text.size());
  is_right ? line.append(padding, ' ').append(text) : line.append(text).append(padding, ' ');
}

class WatchText : public Consumer {
 public:
  WatchText(const ReportRequest& request, std::vector<const WatchView*> views)
      : out_(request.out), many_hosts_(request.many_hosts), views_(std::move(views)) {}

  bool wants_order() const override { return true; }

  void OnHeader(const StreamInfo& stream) override {
    if (std::exchange(wrote_titles_, true)) return;
    for (const v1::SourceSpec& source : stream.header.spec().sources()) {
      const v1::WatchSpec& spec = source.watch();
      const uint64_t slow_ns = SlowRequestNs(spec.slower_than_ns(), spec.failed());
      if (spec.view() != "disk" || slow_ns <= 1) continue;
      out_.Print("Requests that take {} or longer:\n", FormatDuration(slow_ns));
    }
    for (const WatchView* view : views_) {
      StartLine(*view, "HOST", "TIME", "EVENT", "PID", "COMM");
      for (const WatchField& field : view->fields) AddCell(field, field.title);
      EndLine();
    }
  }

  void OnRows(const Rows& rows) override {
    if (rows.schema.type() != kWatchType) return;
    const auto found =
        std::ranges::find(views_, rows.segment.spec().watch().view(), &WatchView::name);
    if (found == views_.end()) return;
    const WatchView& view = **found;
    const auto& columns = rows.schema.State<Columns>(this, rows.schema, view.fields);
    const std::string host = Printable(rows.segment.stream().host);
    const std::string event = Printable(rows.schema.name());
    for (size_t row = rows.begin; row < rows.end; ++row) {
      const uint64_t time_ns = rows.time_ns(row), pid = rows.value(row, columns.pid);
      StartLine(view, host,
                fmt::format("{}.{:06}", time_ns / kSecond, time_ns % kSecond / kMicrosecond), event,
                pid != 0 ? std::to_string(pid) : "-", Printable(rows.text(row, columns.comm)));
      for (size_t i = 0; const WatchField& field : view.fields) {
        const int column = columns.own[i++];
        if (field.form == WatchField::kFlag && column != kNoField) line_ += " ...";
        if (field.title.empty()) continue;
        AddCell(field, column != kNoField ? TextOf(field, rows, row, column)
                       : field.width != 0 ? "-"
                                          : "");
      }
      EndLine();
    }
  }

 private:
  static std::string TextOf(const WatchField& field, const Rows& rows, size_t row, int column) {
    switch (field.form) {
      case WatchField::kDuration:
        return FormatDuration(rows.value(row, column));
      case WatchField::kText:
        return Printable(rows.text(row, column));
      case WatchField::kWords:
        return CommandLine(rows.text(row, column));
      default:
        return std::to_string(rows.value(row, column));
    }
  }

  void StartLine(const WatchView& view, std::string_view host, std::string_view time,
                 std::string_view event, std::string_view pid, std::string_view comm) {
    line_.clear();
    if (many_hosts_) fmt::format_to(std::back_inserter(line_), "{:<15} ", host);
    AppendPadded(line_, time, 14, /*is_right=*/true);
    if (view.events.size() > 1 || views_.size() > 1) {
      const size_t width = std::ranges::max(view.events, {}, &std::string_view::size).size();
      AppendPadded(line_ += ' ', event, std::max(width, sizeof("EVENT") - 1), /*is_right=*/false);
    }
    AppendPadded(line_ += ' ', pid, 7, /*is_right=*/true);
    AppendPadded(line_ += ' ', comm, 15, /*is_right=*/false);
  }

  void AddCell(const WatchField& field, std::string_view text) {
    if (field.title.empty()) return;
    const bool is_number = field.form <= WatchField::kDuration;
    if (is_number || field.width != 0 || !text.empty()) {
      AppendPadded(line_ += ' ', text, field.width, /*is_right=*/is_number);
    }
  }

  void EndLine() {
    out_.Append(line_);
    out_.Append('\n');
  }

  Output& out_;
  const bool many_hosts_;
  const std::vector<const WatchView*> views_;
  bool wrote_titles_ = false;
  std::string line_;
};

// For JSON and CSV.
class WatchRecords : public Consumer {
 public:
  WatchRecords(const ReportRequest& request, Fields fields)
      : fields_(std::move(fields)), result_(request.out, request.format, Shape()) {}

  bool wants_order() const override { return true; }
  void OnHeader(const StreamInfo& /*stream*/) override { result_.WriteHeader(); }

  void OnRows(const Rows& rows) override {
    if (rows.schema.type() != kWatchType) return;
    const auto& columns = rows.schema.State<Columns>(this, rows.schema, fields_);
    for (size_t row = rows.begin; row < rows.end; ++row) {
      const Nested labels{[&](JsonWriter& json) {
        WriteLabels(rows.segment.labels(rows.value(row, columns.labels)), json);
      }};
      result_.Put(NonEmpty(rows.segment.stream().host), rows.time_ns(row),
                  rows.value(row, columns.cpu), rows.value(row, columns.pid),
                  rows.value(row, columns.tid), rows.text(row, columns.comm),
                  OnlyIf{columns.labels != kNoField, labels}, rows.schema.name());
      for (size_t i = 0; i < fields_.size(); ++i) Put(fields_[i].form, rows, row, columns.own[i]);
      result_.Row();
    }
  }

 private:
  ResultShape Shape() const {
    ResultShape shape{
        std::string(kWatchType),
        {"host", "time_ns", "cpu", "pid", "tid", "comm", JsonOnly("labels"), "event"}};
    for (const WatchField& field : fields_) shape.columns.emplace_back(std::string(field.name));
    return shape;
  }

  void Put(WatchField::Form form, const Rows& rows, size_t row, int column) {
    if (column == kNoField || form == WatchField::kFlag) {
      result_.Put(OnlyIf{column != kNoField, true});
    } else if (form == WatchField::kText) {
      result_.Put(rows.text(row, column));
    } else if (form == WatchField::kWords) {
      const std::string_view words = rows.text(row, column);
      const auto write_array = [words](JsonWriter& json) {
        json.BeginArray();
        for (const std::string_view word : Split(words, '\0')) json.String(word);
        json.EndArray();
      };
      result_.Put(Nested{write_array, result_.is_csv() ? CommandLine(words) : ""});
    } else {
      result_.Put(rows.value(row, column));
    }
  }

  const Fields fields_;
  ResultWriter result_;
};

}  // namespace

std::unique_ptr<Consumer> MakeWatchLines(const ReportRequest& request,
                                         const std::vector<const WatchView*>& views) {
  if (request.format == Format::kText) return std::make_unique<WatchText>(request, views);
  Fields fields;
  for (const WatchView* view : views) {
    for (const WatchField& field : view->fields) {
      if (std::ranges::count(fields, field.name, &WatchField::name) == 0) fields.push_back(field);
    }
  }
  return std::make_unique<WatchRecords>(request, std::move(fields));
}

}  // namespace tracerd::inline reports::inline events
