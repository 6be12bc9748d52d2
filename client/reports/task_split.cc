#include "client/reports/task_split.h"

#include <algorithm>
#include <map>

#include "lib/analysis/fold_limits.h"
#include "lib/base/text.h"
#include "lib/stream/late_names.h"

namespace tracerd::inline reports {
namespace {

void WriteGroupObject(const TaskGrouper& grouper, const TaskGroup& group, JsonWriter& json) {
  json.BeginObject();
  for (size_t i = 0; i < grouper.keys().size(); ++i) {
    json.Key(grouper.keys()[i]);
    i < group.size() && !group[i].empty() ? json.String(group[i]) : json.Null();
  }
  json.EndObject();
}

// Adds `cells` to each row. A cell in quotes may hold a line end.
void AppendToCsvRows(std::string_view rows, std::string_view cells, Output& out) {
  bool is_quoted = false;
  for (const char c : rows) {
    if (c == '"') is_quoted = !is_quoted;
    if (c == '\n' && !is_quoted) out.Append(cells);
    out.Append(c);
  }
}

class SplitReport final : public Consumer {
 public:
  SplitReport(const ReportRequest& request, std::vector<std::string> row_types,
              MakeReportFunction make)
      : request_(request),
        grouper_(request.by.keys),
        row_types_(std::move(row_types)),
        make_(std::move(make)) {}

  Status Open() { return Open(empty_); }

  bool wants_order() const override { return empty_.report->wants_order(); }

  void OnHeader(const StreamInfo& stream) override {
    streams_.push_back(&stream);
    // What a report writes before any rows is the same for all groups, and is written once.
    empty_.report->OnHeader(stream);
    WriteHead();
    for (auto& [group, part] : parts_) Begin(part, stream);
  }

  void OnRows(const Rows& rows) override {
    if (rows.schema.type() == kLateNameType) return Each(&Consumer::OnRows, rows);
    if (std::ranges::count(row_types_, rows.schema.type()) == 0 || !status_.ok()) return;
    status_ = grouper_.Check(rows.schema);
    if (!status_.ok()) return;
    grouper_.ForEachRun(rows, [this](const TaskGroup& group, const Rows& run) {
      Part& part = PartOf(group);
      part.rows += run.end - run.begin;
      if (part.report) part.report->OnRows(run);
    });
  }

  void OnLoss(const StreamInfo& stream, const v1::Loss& loss) override {
    v1::Loss& total = losses_[{&stream, loss.stage(), loss.has_count()}];
    const uint64_t before = total.count();
    total = loss;
    if (loss.has_count()) total.set_count(before + loss.count());
    Each(&Consumer::OnLoss, stream, loss);
  }
  void OnNote(const StreamInfo& stream, const v1::Note& note) override {
    Each(&Consumer::OnNote, stream, note);
  }
  void OnCleared(const StreamInfo& stream) override {
    losses_.clear();
    Each(&Consumer::OnCleared, stream);
  }
  void OnWatermark(uint64_t time_ns) override {
    Each(&Consumer::OnWatermark, time_ns);
    WriteParts();
  }
  void OnSummary(const StreamInfo& stream, const v1::Summary& summary) override {
    summaries_.emplace_back(&stream, summary);
  }

  Status Finish() override {
    RETURN_IF_ERROR(status_);
    for (const auto& [stream, summary] : summaries_) Each(&Consumer::OnSummary, *stream, summary);
    if (parts_.empty()) status_.Update(empty_.report->Finish());
    if (parts_.empty()) WriteHead();
    for (auto& [group, part] : parts_) status_.Update(part.report->Finish());
    WriteParts();
    return status_;
  }

 private:
  struct Part {
    Output out;
    std::unique_ptr<Consumer> report;
    uint64_t rows = 0;
    // Its next line of CSV names the columns.
    bool owes_header = true;
  };
  using Entry = std::pair<const TaskGroup, Part>;

  Status Open(Part& part) const {
    ASSIGN_OR_RETURN(part.report, make_({request_.arguments, request_.spec, request_.format,
                                         request_.view, part.out, request_.many_hosts,
                                         request_.streams, request_.is_recording, request_.by}));
    return OkStatus();
  }

  static void Begin(Part& part, const StreamInfo& stream) {
    const std::string pending(part.out.contents());
    part.report->OnHeader(stream);
    if (part.out.contents().size() != pending.size()) part.owes_header = false;
    part.out = Output();
    part.out.Append(pending);
  }

  Part& PartOf(const TaskGroup& group) {
    if (const auto known = parts_.find(group); known != parts_.end()) return known->second;
    const auto [entry, is_new] =
        parts_.try_emplace(room_.Take() ? group : TaskGroup(group.size(), kOtherName));
    Part& part = entry->second;
    if (!is_new) return part;
    status_.Update(Open(part));
    if (!part.report) {
      parts_.erase(entry);
      return empty_;
    }
    for (const StreamInfo* stream : streams_) Begin(part, *stream);
    for (const auto& [key, loss] : losses_) part.report->OnLoss(*std::get<0>(key), loss);
    return part;
  }

  template <typename Method, typename... Args>
  void Each(Method method, const Args&... args) {
    (*empty_.report.*method)(args...);
    for (auto& [group, part] : parts_) (*part.report.*method)(args...);
  }

  // Writes the names of the columns, if `text` starts with them and they are still due.
  void TakeCsvHeader(Part& part, std::string_view& text) {
    if (text.empty() || !std::exchange(part.owes_header, false)) return;
    const std::string_view header = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(text.size(), header.size() + 1));
    if (std::exchange(wrote_header_, true)) return;
    request_.out.Print("{},by_{}\n", header, fmt::join(grouper_.keys(), ",by_"));
  }

  void WriteHead() {
    std::string_view text = empty_.out.contents();
    if (request_.format == Format::kCsv) TakeCsvHeader(empty_, text);
    request_.out.Append(text);
    empty_.out = Output();
  }

  // The groups with the most rows come first.
  void WriteParts() {
    std::vector<Entry*> ready;
    for (Entry& entry : parts_) {
      if (!entry.second.out.contents().empty()) ready.push_back(&entry);
    }
    std::ranges::stable_sort(ready, std::greater(), [](Entry* one) { return one->second.rows; });
    for (Entry* entry : ready) {
      Write(entry->first, entry->second);
      entry->second.out = Output();
    }
  }

  void Write(const TaskGroup& group, Part& part) {
    Output& out = request_.out;
    std::string_view text = part.out.contents();
    if (request_.format == Format::kJson) {
      AppendWithGroup(grouper_, group, text, out);
    } else if (request_.format == Format::kCsv) {
      TakeCsvHeader(part, text);
      Output extra;
      CsvWriter csv(extra);
      csv.Number(0);
      for (const std::string& value : group) csv.Text(value);
      AppendToCsvRows(text, extra.contents().substr(1), out);
    } else {
      if (std::exchange(last_written_, &part) != &part) {
        out.Print("{}== {}: {}\n", std::exchange(wrote_header_, true) ? "\n" : "",
                  fmt::join(grouper_.keys(), ", "), Printable(TaskGrouper::Text(group)));
      }
      out.Append(text);
    }
  }

  const ReportRequest request_;
  const TaskGrouper grouper_;
  const std::vector<std::string> row_types_;
  const MakeReportFunction make_;
  Status status_;
  // It gets no rows, and gives the result if there is no group.
  Part empty_;
  std::map<TaskGroup, Part> parts_;
  FoldRoom room_{kGroupLimit};
  const Part* last_written_ = nullptr;
  bool wrote_header_ = false;
  // For the groups that come later.
  std::vector<const StreamInfo*> streams_;
  std::map<std::tuple<const StreamInfo*, std::string, bool>, v1::Loss> losses_;
  std::vector<std::pair<const StreamInfo*, v1::Summary>> summaries_;
};

}  // namespace

std::vector<std::string> WithTaskKeys(std::vector<std::string> keys) {
  keys.insert(keys.end(), TaskKeys().begin(), TaskKeys().end());
  return keys;
}

MakeReportFunction SplitByTask(std::vector<std::string> row_types, MakeReportFunction make) {
  return [row_types = std::move(row_types), make = std::move(make)](
             const ReportRequest& request) -> StatusOr<std::unique_ptr<Consumer>> {
    const TaskGrouper grouper(request.by.keys);
    if (grouper.empty()) return make(request);
    if (std::ranges::count(TableFormats(), request.format) == 0) {
      return Invalid("the format {} cannot keep these results apart by {}; use text, json or csv",
                     FormatName(request.format), grouper.keys().front());
    }
    auto report = std::make_unique<SplitReport>(request, row_types, make);
    RETURN_IF_ERROR(report->Open());
    return report;
  };
}

ResultColumns GroupColumns(const TaskGrouper& grouper) {
  if (grouper.empty()) return {};
  ResultColumns columns = {JsonOnly("by")};
  for (const std::string& key : grouper.keys()) columns.push_back(CsvOnly("by_" + key));
  return columns;
}

void PutGroup(const TaskGrouper& grouper, const TaskGroup& group, ResultWriter& result) {
  if (grouper.empty()) return;
  result.Put(Nested{[&](JsonWriter& json) { WriteGroupObject(grouper, group, json); }});
  for (size_t i = 0; i < grouper.keys().size(); ++i) {
    const bool has_value = i < group.size() && !group[i].empty();
    result.Put(NullUnless(has_value, has_value ? std::string_view(group[i]) : ""));
  }
}

void AppendWithGroup(const TaskGrouper& grouper, const TaskGroup& group, std::string_view lines,
                     Output& out) {
  Output object;
  JsonWriter json(object);
  WriteGroupObject(grouper, group, json);
  for (const std::string_view line : Lines(lines)) {
    out.Print("{},\"by\":{}}}\n", line.substr(0, line.size() - 1), object.contents());
  }
}

}  // namespace tracerd::inline reports
