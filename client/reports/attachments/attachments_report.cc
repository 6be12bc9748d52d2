// The report on BPF attachments: the listing, its changes, and the programs' run times.
#include "client/reports/attachments/attachment_formats.h"
#include "client/reports/interval_aligner.h"
#include "client/reports/report.h"
#include "lib/base/units.h"
#include "lib/formats/result_writer.h"

namespace tracerd::inline reports::inline attachments {
namespace {

struct ProgramStats {
  std::string host;
  uint64_t time_ns = 0;
  uint64_t id = 0;
  std::string name;
  uint64_t runs = 0;
  uint64_t run_time_ns = 0;
  uint64_t elapsed_ns = 0;

  double runs_per_second() const { return 1.0 * runs * kSecond / elapsed_ns; }
  double ns_per_run() const { return 1.0 * run_time_ns / runs; }
  double cpus_used() const { return 1.0 * run_time_ns / elapsed_ns; }
};

ProgramStats ReadStats(const Rows& rows, size_t row) {
  const auto number = [&](std::string_view name) {
    return rows.value(row, rows.schema.Field(name));
  };
  return {rows.segment.stream().host,
          rows.time_ns(row),
          number("prog_id"),
          std::string(rows.segment.text(number("prog_name"))),
          number("runs"),
          number("run_time_ns"),
          number("elapsed_ns")};
}

ResultShape StatsShape() {
  using enum Style;
  return {.type = std::string(kProgramStatsRow),
          .columns = {"host", "time_ns", "prog_id", "prog_name", "runs", "run_time_ns",
                      "elapsed_ns", "runs_per_second", "ns_per_run", TextOnly("cpus_used")},
          .table = {{"prog_id", "PROG", kRight},
                    {"prog_name", "NAME"},
                    {"runs_per_second", "RUNS/S", kRight},
                    {"ns_per_run", "TIME/RUN", kRight},
                    {"cpus_used", "CPU", kPercent},
                    Optional("host", "HOST")}};
}

void AddRow(const ProgramStats& stats, ResultWriter& result) {
  const std::string per_run =
      stats.runs == 0 ? "-" : FormatDuration(stats.run_time_ns / stats.runs);
  result.Row(NonEmpty(stats.host), stats.time_ns, stats.id, stats.name, stats.runs,
             stats.run_time_ns, stats.elapsed_ns, stats.runs_per_second(),
             ShownAs{stats.ns_per_run(), per_run}, stats.cpus_used());
}

bool Asks(const v1::SessionSpec& spec, bool (v1::AttachmentsSpec::*option)() const) {
  return std::any_of(
      spec.sources().begin(), spec.sources().end(),
      [&](const v1::SourceSpec& source) { return (source.attachments().*option)(); });
}

class AttachmentsReport final : public Consumer {
 public:
  explicit AttachmentsReport(const ReportRequest& request)
      : out_(request.out),
        format_(request.format),
        is_live_(Asks(request.spec, &v1::AttachmentsSpec::watch)),
        // A CSV file holds one table.
        csv_of_stats_(format_ == Format::kCsv && Asks(request.spec, &v1::AttachmentsSpec::stats)) {}

  void OnHeader(const StreamInfo& stream) override {
    aligner_.OnHeader(stream);
    has_header_ = true;
    (csv_of_stats_ ? stats_result_ : listing_).WriteHeader();
  }

  void OnRows(const Rows& rows) override {
    const bool is_bpftool = IsBpftool(format_);
    const std::string& type = rows.schema.type();
    if (type == kProgramStatsRow && !is_bpftool) {
      aligner_.Add(rows);
      aligner_.WriteSingleReadings();
    }
    if (type != (is_bpftool ? kAttachmentFdRow : kAttachmentRow)) return;
    for (size_t row = rows.begin; row < rows.end; ++row)
      Add({&rows.segment.stream(), rows.time_ns(row), ReadAttachmentRow(rows, row)});
  }

  void OnWatermark(uint64_t time_ns) override {
    aligner_.OnWatermark(time_ns);
    if (format_ == Format::kText && is_live_) WriteTables();
  }

  Status Finish() override {
    if (!has_header_) return OkStatus();
    aligner_.Finish();
    std::stable_sort(lines_.begin(), lines_.end(), [](const auto& a, const auto& b) {
      return a.stream->index < b.stream->index;
    });
    if (format_ == Format::kBpftool) WriteBpftoolText(lines_, out_);
    if (format_ == Format::kBpftoolJson) WriteBpftoolJson(lines_, out_);
    if (format_ == Format::kText) WriteTables();
    return OkStatus();
  }

 private:
  void Add(AttachmentLine line) {
    if (csv_of_stats_) return;
    if (format_ == Format::kJson || listing_.is_csv()) return AddAttachmentRow(line, listing_);
    if (line.attachment.change.empty()) return lines_.push_back(std::move(line));
    WriteTables();
    WriteAttachmentChangeText(line, out_);
  }

  void Gather(const Rows& reading) {
    for (size_t row = reading.begin; row < reading.end; ++row) {
      ProgramStats stats = ReadStats(reading, row);
      ProgramStats& sum = sums_[IntervalAligner::SourceOf(reading)][stats.id];
      stats.runs += sum.runs;
      stats.run_time_ns += sum.run_time_ns;
      stats.elapsed_ns += sum.elapsed_ns;
      sum = std::move(stats);
    }
  }

  void EndInterval(const IntervalAligner::End& end) {
    for (auto& [id, stats] : std::exchange(sums_[end.source], {})) Add(std::move(stats));
  }

  void Add(ProgramStats stats) {
    stats_result_.is_text() ? stats_.push_back(std::move(stats)) : AddRow(stats, stats_result_);
  }

  void WriteTables() {
    for (const AttachmentLine& line : lines_) AddAttachmentRow(line, listing_);
    if (!lines_.empty()) listing_.EndTable();
    if (lines_.empty() && !is_live_ && !has_listed_)
      out_.Append("No BPF attachments or programs were found.\n");
    lines_.clear();
    has_listed_ = true;
    if (stats_.empty()) return;

    std::stable_sort(stats_.begin(), stats_.end(),
                     [](const auto& a, const auto& b) { return a.run_time_ns > b.run_time_ns; });
    out_.Append('\n');
    for (const ProgramStats& stats : std::exchange(stats_, {})) AddRow(stats, stats_result_);
    stats_result_.EndTable();
  }

  Output& out_;
  const Format format_;
  const bool is_live_;
  const bool csv_of_stats_;
  bool has_header_ = false;
  bool has_listed_ = false;
  ResultWriter listing_{out_, format_, AttachmentShape()};
  ResultWriter stats_result_{out_, format_, StatsShape()};
  // Held until their table can be laid out.
  std::vector<AttachmentLine> lines_;
  std::vector<ProgramStats> stats_;
  // Of each source's open interval, by program.
  std::map<IntervalAligner::SourceId, std::map<uint64_t, ProgramStats>> sums_;
  IntervalAligner aligner_{[this](const Rows& reading) { Gather(reading); },
                           [this](const IntervalAligner::End& end) { EndInterval(end); }};
};

StatusOr<std::unique_ptr<Consumer>> MakeReport(const ReportRequest& request) {
  if (IsBpftool(request.format) && request.many_hosts) {
    return Invalid("--format {} has no place for a host's name; use json",
                   FormatName(request.format));
  }
  return std::make_unique<AttachmentsReport>(request);
}

const Registered<ReportKind> kAttachments({
    .name = "attachments",
    .sources = {v1::SourceSpec::kAttachments},
    .formats = TableFormats({Format::kBpftool, Format::kBpftoolJson}),
    .make = MakeReport,
});

}  // namespace
}  // namespace tracerd::inline reports::inline attachments
