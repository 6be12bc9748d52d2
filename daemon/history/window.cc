// Reads a window of a history as a session's stream.
#include <algorithm>
#include <map>
#include <optional>
#include <ranges>
#include <set>
#include <string>
#include <vector>

#include "daemon/history/host_session.h"
#include "daemon/history/late_names.h"
#include "daemon/history/past_usage.h"
#include "daemon/history/pieces.h"
#include "daemon/history/query.h"
#include "daemon/history/roll_up.h"
#include "daemon/history/row_filter.h"
#include "daemon/history/sample_sums.h"
#include "daemon/history/workloads.h"
#include "lib/base/units.h"
#include "lib/formats/gap_wording.h"
#include "lib/formats/utc_time.h"
#include "lib/spec/session_spec.h"
#include "lib/stream/late_names.h"
#include "lib/stream/schema.h"
#include "lib/stream/task_groups.h"

namespace tracerd::inline history {
namespace {

// In all, for a window that is thinned.
constexpr double kMaxThinnedRows = 100'000;
constexpr size_t kMinThinnedRows = 100;
// A segment is what the daemon holds of an answer, and a reader refuses one of over 64 MiB.
constexpr uint64_t kSegmentBytes = 16 * kMiB;
constexpr size_t kMaxNotes = 10;
// A timeline of the rows would show any other gap as idle time.
constexpr size_t kMaxGapsInRecording = 10'000;

uint64_t Overlap(uint64_t since_ns, uint64_t until_ns, TimeWindow window) {
  until_ns = std::min(until_ns, window.until_ns);
  return until_ns - std::min(until_ns, std::max(since_ns, window.since_ns));
}

Status NoData(const FolderContents& contents) {
  const TimeWindow held = HeldTime(contents);
  if (held.until_ns != 0) {
    return NotFound(
        "the history has no data for that time; it runs from {} to {}, and `tracerctl history` "
        "shows its gaps",
        UtcTime(held.since_ns), UtcTime(held.until_ns));
  }
  return NotFound("the history holds nothing yet: {}",
                  contents.trouble.empty() ? "it is written every few seconds" : contents.trouble);
}

class WindowReader {
 public:
  WindowReader(const Query& query, const v1::ReadHistoryRequest& request, const RowFilter& filter,
               const FolderContents& contents, TimeWindow window)
      : query_(query), request_(request), filter_(filter), contents_(contents), window_(window) {}

  Status Read(StreamWriter::Sink sink) {
    std::vector<Piece> pieces = PiecesOf(contents_.files, {}, window_);
    double bytes = 0;
    TimeWindow covered{kNever, 0};
    for (const Piece& piece : pieces) {
      const uint64_t ns = Overlap(piece.since_ns(), piece.until_ns(), window_);
      if (ns == 0) continue;
      covered_ns_ += ns;
      bytes += 1.0 * piece.files.front().bytes * ns / (piece.until_ns() - piece.since_ns());
      covered = {std::min(covered.since_ns, piece.since_ns() / kSecond * kSecond),
                 std::max(covered.until_ns, piece.until_ns())};
    }
    if (covered_ns_ == 0) return NoData(contents_);
    ASSIGN_OR_RETURN(v1::Header header, MakeHeader(pieces));
    header.set_start_ns(std::max(window_.since_ns, covered.since_ns));
    CopyOptions options = filter_.copy_options();
    options.merges_addresses = is_host_;
    options.late_name = [this](const v1::Module& module, uint64_t address) {
      return late_names_.Find(module, address);
    };
    out_.emplace(header, options, std::move(sink));

    sums_ = is_host_ && request_.summed();
    thins_ = sums_ && !request_.exact() && !request_.by_thread() && !filter_.needs_ids() &&
             outputs_.size() == 1 && outputs_.contains(kSamplesSource) &&
             bytes > query_.max_exact_bytes;
    if (thins_) {
      pieces = PiecesOf(contents_.files, contents_.roll_ups, window_);
      out_->builder(0).AddNote(
          "thinned",
          "over so long a window, rare stacks are estimated from a random part "
          "of them; --exact reads every sample");
    }
    for (const Span& gap : GapsIn(contents_, window_)) NoteGap(gap);
    for (const Piece& piece : pieces) RETURN_IF_ERROR(ReadPiece(piece));
    if (late_names_.is_full()) {
      Note("late_names", "JIT maps gave too many late names to read, so some code stays unnamed");
    }
    if (unsaid_gaps_ != 0) {
      out_->builder(0).AddNote("gap", fmt::format("and {} more gaps", unsaid_gaps_));
    }
    if (out_->rows() == 0 && !filter_.takes_all()) {
      out_->builder(0).AddNote("no_rows", filter_.sees_all()
                                              ? "nothing of that target was seen in that time"
                                              : "nothing of yours was seen there in that time");
    }
    const uint64_t end_ns = std::min(window_.until_ns, covered.until_ns);
    for (const auto& [source, output] : outputs_) out_->builder(output).Flush(end_ns);
    out_->WriteSummary(end_ns);
    return out_->status();
  }

 private:
  StatusOr<v1::Header> MakeHeader(const std::vector<Piece>& pieces) {
    std::unique_ptr<FileReader> newest;
    for (const Piece& piece : std::views::reverse(pieces)) {
      if (!newest) newest = piece.Open(query_.folder);
    }
    if (!newest) return NotFound("the history has no data for that time: its files are damaged");
    const v1::Header& kept = newest->header();
    spec_ = kept.spec();
    is_host_ = IsHostSession(spec_);
    v1::Header header;
    *header.mutable_host() = kept.host();
    header.set_scope(std::string(ScopeName(query_.caller.scope)));
    const v1::Target& target = request_.window().target();
    if (!CoversEveryTask(target) || filter_.sees_all()) {
      *header.mutable_spec()->mutable_target() = CoversEveryTask(target) ? spec_.target() : target;
    }
    *header.mutable_spec()->mutable_by() = spec_.by();
    std::set<std::string> kinds;
    for (int source = 0; source < spec_.sources_size(); ++source) {
      if (is_host_ && source == kUsageSource && !filter_.has_usage()) continue;
      const std::string kind = SourceKindName(spec_.sources(source));
      kinds.insert(kind);
      if (!request_.sources().empty() && std::ranges::count(request_.sources(), kind) == 0)
        continue;
      outputs_[source] = header.spec().sources_size();
      *header.mutable_spec()->add_sources() = spec_.sources(source);
      *header.add_grants() = kept.grants(source);
    }
    if (HasUsage()) header.mutable_spec()->mutable_history()->set_enabled(true);
    if (!outputs_.empty()) return header;
    return Invalid("that history has no such source, only {}", fmt::join(kinds, ", "));
  }

  bool HasUsage() const { return is_host_ && outputs_.contains(kUsageSource); }

  void NoteGap(const Span& gap) {
    if (++said_gaps_ > (request_.summed() ? kMaxNotes : kMaxGapsInRecording)) {
      ++unsaid_gaps_;
      return;
    }
    out_->builder(0).AddNote("gap",
                             fmt::format("no data from {} to {}: {}", UtcTime(gap.since_ns()),
                                         UtcTime(gap.until_ns()), GapWording(gap.reason())));
  }

  // A session's sources may have been others then.
  bool HasSameSources(const v1::SessionSpec& spec) const {
    return is_host_ || std::ranges::equal(spec.sources(), spec_.sources(), {},
                                          &v1::SourceSpec::SerializeAsString,
                                          &v1::SourceSpec::SerializeAsString);
  }

  Status ReadPiece(const Piece& piece) {
    if (query_.is_cancelled()) return absl::CancelledError();
    const std::unique_ptr<FileReader> file = piece.Open(query_.folder);
    if (file && !HasSameSources(file->header().spec())) {
      Note("other_sources",
           "part of that time is left out, since the session had other sources then; ask for it "
           "with an earlier --until");
      return OkStatus();
    }
    late_names_.GoTo(piece.files);
    if (HasUsage()) ReadUsage(piece);
    const uint64_t reached_ns = file ? ReadFile(piece, *file) : 0;
    RETURN_IF_ERROR(status_);
    if (piece.roll_up && reached_ns != kNever) {
      for (const Piece& part : piece.Files()) RETURN_IF_ERROR(ReadPiece(part));
    } else if (const auto damage = DamageIn(piece.files.front(), reached_ns, window_)) {
      NoteGap(*damage);
    }
    // A kernel address may stand for something else in the next file.
    if (!is_host_ || out_->bytes() > segment_start_bytes_ + kSegmentBytes) {
      out_->StartSegments();
      segment_start_bytes_ = out_->bytes();
    }
    return out_->status();
  }

  // Apart from the other sources, since a row's time is its end, which may lie after the window.
  void ReadUsage(const Piece& piece) {
    const std::unique_ptr<FileReader> file = piece.Open(query_.folder);
    if (!file) return;
    RowCopier& copier = out_->copier(outputs_.at(kUsageSource));
    const TimeWindow covered{window_.since_ns, std::min(window_.until_ns, piece.until_ns())};
    const auto copy = [&](const Rows& rows) {
      if (IsWorkloadSchema(rows.schema))
        CopyAsPastUsage(rows, covered, filter_.uses_accounts(), copier);
    };
    file->Read({.window = {covered.since_ns, covered.until_ns + kRollUpStepNs},
                .wants = [](uint32_t source) { return source == kUsageSource; },
                .take_rows = [&](const Rows& rows) { filter_.ForEachRun(rows, copy); }});
    copier.builder().Flush(covered.until_ns);
  }

  uint64_t ReadFile(const Piece& piece, FileReader& file) {
    std::optional<SampleSums> sums;
    if (sums_ && outputs_.contains(kSamplesSource)) sums.emplace(*out_, request_.by_thread());
    const auto wants = [this](uint32_t source) {
      return outputs_.contains(source) && !(is_host_ && source == kUsageSource);
    };
    const auto take_rows = [&](const Rows& rows) {
      if (rows.schema.type() == kLateNameType) return CopyRows(rows);
      if (!filter_.takes_all() && LabelsField(rows.schema) == kNoField) {
        status_ = Failed("that session's rows are of no task, so it takes no target");
      }
      const bool is_summed = sums && rows.segment.source() == kSamplesSource;
      filter_.ForEachRun(rows,
                         [&](const Rows& run) { is_summed ? sums->Add(run) : CopyRows(run); });
    };
    const uint64_t reached_ns =
        file.Read({.window = window_,
                   .wants = wants,
                   .take_rows = take_rows,
                   .take_batch = [this](const v1::Batch& batch) { TakeBatch(batch); },
                   .samples_code = sums ? &sums->code() : nullptr});
    if (!sums || (piece.roll_up && reached_ns != kNever)) return reached_ns;
    if (thins_) {
      const double share = 1.0 * Overlap(piece.since_ns(), piece.until_ns(), window_) / covered_ns_;
      sums->Thin(std::max(static_cast<size_t>(kMaxThinnedRows * share), kMinThinnedRows),
                 ~piece.files.front().sequence);
    }
    const uint64_t time_ns = std::clamp(piece.since_ns(), window_.since_ns, window_.until_ns - 1);
    sums->Write(time_ns);
    out_->builder(outputs_.at(kSamplesSource)).Flush(time_ns);
    return reached_ns;
  }

  void CopyRows(const Rows& rows) {
    RowCopier& copier = out_->copier(outputs_.at(rows.segment.source()));
    const bool hides_sender = !filter_.sees_all() && rows.segment.source() == kOomSource;
    for (size_t row = rows.begin; row < rows.end; ++row) {
      hides_sender ? CopyWithoutSender(rows, row, copier) : void(copier.CopyRow(rows, row));
      copier.builder().FlushIfFull();
    }
  }

  // The task whose want of memory set off the OOM killer may be anybody's.
  static void CopyWithoutSender(const Rows& rows, size_t row, RowCopier& copier) {
    const int sender = rows.schema.Field("sender");
    std::vector<uint64_t> cells = {0};
    for (int field = 0; field < rows.schema.proto().fields_size(); ++field) {
      const bool is_hidden = field == sender || field == rows.schema.Field("sender_pid");
      cells.push_back(is_hidden ? 0 : rows.value(row, field));
    }
    const uint32_t other = copier.builder().String("[other]");
    uint64_t* copy = copier.CopyRow({rows.segment, rows.schema, cells.data(), 1, 0, 1}, 0);
    if (sender != kNoField) copy[sender] = other;
  }

  void TakeBatch(const v1::Batch& batch) {
    RowCopier& copier = out_->copier(outputs_.at(batch.source()));
    for (v1::Loss loss : batch.losses()) {
      // How many rows were lost tells of other users' work.
      if (!filter_.sees_all()) loss.clear_known_count();
      if (window_.Holds(loss.time_ns())) copier.CopyLoss(loss);
    }
    for (const v1::Note& note : batch.notes()) {
      if (filter_.sees_all() && window_.Holds(batch.watermark_ns())) Note(note.code(), note.text());
    }
    if (!sums_ || batch.source() != kSamplesSource) {
      copier.builder().Flush(std::min(batch.watermark_ns(), window_.until_ns));
    }
  }

  void Note(const std::string& code, const std::string& text) {
    if (said_.size() < kMaxNotes && said_.insert(text).second) out_->builder(0).AddNote(code, text);
  }

  const Query& query_;
  const v1::ReadHistoryRequest& request_;
  const RowFilter& filter_;
  const FolderContents& contents_;
  const TimeWindow window_;
  LateNameReader late_names_{query_.folder, contents_.files};
  uint64_t covered_ns_ = 0;
  v1::SessionSpec spec_;
  bool is_host_ = false;
  bool sums_ = false;
  bool thins_ = false;
  // The index in the answer of each source that is wanted.
  std::map<uint32_t, uint32_t> outputs_;
  std::optional<StreamWriter> out_;
  uint64_t segment_start_bytes_ = 0;
  Status status_;
  std::set<std::string> said_;
  size_t said_gaps_ = 0;
  size_t unsaid_gaps_ = 0;
};

}  // namespace

Status ReadWindow(const Query& query, const v1::ReadHistoryRequest& request,
                  StreamWriter::Sink sink) {
  RETURN_IF_ERROR(CheckNoUnknownFields(request));
  ASSIGN_OR_RETURN(const RowFilter filter,
                   RowFilter::Create(query.caller, request.window().target()));
  const FolderContents contents = query.folder.contents();
  ASSIGN_OR_RETURN(const TimeWindow window, WindowOf(request.window(), contents, query.now_ns));
  return WindowReader(query, request, filter, contents, window).Read(std::move(sink));
}

}  // namespace tracerd::inline history
