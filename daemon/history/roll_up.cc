#include "daemon/history/roll_up.h"

#include <algorithm>
#include <string>
#include <vector>

#include "daemon/history/host_session.h"
#include "daemon/history/pieces.h"
#include "daemon/history/sample_sums.h"
#include "daemon/history/stream_writer.h"
#include "daemon/history/whole_file.h"
#include "daemon/history/workloads.h"
#include "lib/base/log.h"
#include "lib/base/units.h"
#include "lib/stream/batch_outline.h"
#include "lib/stream/schema.h"

namespace tracerd::inline history {
namespace {

constexpr uint64_t kLargeFileBytes = 512 * kKiB;
constexpr size_t kMaxRowsOfHour = 12'000;
constexpr size_t kMaxRowsOfFile = 4'000;
// Below the maximum, it takes a small share of the disk that its files do.
constexpr size_t kSamplesPerRow = 64;
constexpr size_t kMinRowsOfFile = 500;

class MinuteSums {
 public:
  explicit MinuteSums(RowCopier& out) : out_(out) {}

  void Add(const Rows& rows) {
    for (size_t row = rows.begin; row < rows.end; ++row) {
      const uint64_t time_ns = rows.time_ns(row);
      const uint64_t elapsed_ms = rows.value(row, kElapsedField);
      if (time_ns / kRollUpStepNs != last_ns_ / kRollUpStepNs) Write();
      if (elapsed_ms_ == 0) since_ns_ = time_ns - elapsed_ms * kMillisecond;
      last_ns_ = time_ns;
      elapsed_ms_ = (time_ns - since_ns_) / kMillisecond;
      Measures& sums = sums_[out_.Labels(rows.segment, rows.value(row, kWorkloadLabelsField))];
      for (int i = 0; i < kMeasures; ++i) {
        sums[i] += rows.value(row, kFirstMeasureField + i) * (IsLevel(i) ? elapsed_ms : 1);
      }
    }
  }

  void Write() {
    for (auto& [labels, sums] : sums_) {
      for (size_t i = 0; i < kMeasures; ++i) {
        if (IsLevel(i)) sums[i] /= std::max<uint64_t>(elapsed_ms_, 1);
      }
    }
    WriteWorkloads(sums_, last_ns_, elapsed_ms_, out_);
    sums_.clear();
    elapsed_ms_ = 0;
  }

 private:
  RowCopier& out_;
  Workloads sums_;
  uint64_t since_ns_ = 0;
  uint64_t last_ns_ = 0;
  uint64_t elapsed_ms_ = 0;
};

Status AddPiece(const Piece& piece, FileReader& file, size_t max_rows, StreamWriter& out) {
  SampleSums samples(out, /*by_thread=*/false);
  MinuteSums usage(out.copier(kUsageSource));
  const auto take_rows = [&](const Rows& rows) {
    if (rows.segment.source() == kSamplesSource) return samples.Add(rows);
    if (IsWorkloadSchema(rows.schema)) return usage.Add(rows);
    for (size_t row = rows.begin; row < rows.end; ++row) out.copier(kOomSource).CopyRow(rows, row);
  };
  const auto take_batch = [&](const v1::Batch& batch) {
    for (const v1::Loss& loss : batch.losses()) out.copier(batch.source()).CopyLoss(loss);
  };
  const uint64_t reached_ns =
      file.Read({.wants = [](uint32_t source) { return source != kExecSource; },
                 .take_rows = take_rows,
                 .take_batch = take_batch,
                 .samples_code = &samples.code()});
  // A roll-up would show the time that is missing as idle.
  if (reached_ns < (piece.roll_up ? kNever : piece.until_ns())) return Corrupt("a file is damaged");
  usage.Write();
  samples.Thin(std::min(max_rows, std::max(samples.samples() / kSamplesPerRow, kMinRowsOfFile)),
               piece.files.front().sequence);
  samples.Write(piece.since_ns());
  return OkStatus();
}

Status RollUp(HistoryFolder& folder, const FolderContents& contents,
              std::span<const HistoryFile> files) {
  const std::vector<Piece> pieces = PiecesOf(files, contents.roll_ups, {});
  const size_t max_rows = files.size() == 1 ? kMaxRowsOfFile : kMaxRowsOfHour / pieces.size() + 1;
  const CopyOptions options{.merges_addresses = true, .edit_labels = [](v1::TaskLabels& labels) {
                              labels.mutable_origin()->clear_ancestors();
                            }};
  std::vector<std::string> messages;
  std::optional<StreamWriter> out;
  for (const Piece& piece : pieces) {
    const std::unique_ptr<FileReader> file = piece.Open(folder);
    if (!file) return Corrupt("a file is damaged");
    if (!out) {
      out.emplace(file->header(), options, [&messages](std::string message) {
        messages.push_back(std::move(message));
        return OkStatus();
      });
    }
    RETURN_IF_ERROR(AddPiece(piece, *file, max_rows, *out));
  }
  if (!out) return OkStatus();
  for (const HostSource source : {kUsageSource, kOomSource, kSamplesSource}) {
    out->builder(source).Flush(files.back().until_ns);
  }
  // A timeline can then stop reading at the first sample.
  std::ranges::stable_partition(messages, [](const std::string& message) {
    const std::optional<BatchOutline> batch = GlanceAtBatch(message);
    return !batch || batch->source != kSamplesSource;
  });
  ASSIGN_OR_RETURN(const std::string bytes, AsRecording(messages));
  return folder.AddRollUp(files.front().sequence, files.back().sequence, bytes);
}

}  // namespace

bool RollUpMaker::MakeIfMissing(const FolderContents& contents,
                                std::span<const HistoryFile> files) {
  if (files.back().is_open ||
      !done_.emplace(files.front().sequence, files.back().sequence).second) {
    return false;
  }
  if (const Status made = RollUp(folder_, contents, files); !made.ok()) {
    Log(LogLevel::kInfo, "no roll-up of the history's files {} to {}: {}", files.front().sequence,
        files.back().sequence, MessageOf(made));
  }
  return true;
}

bool RollUpMaker::MakeOne() {
  const FolderContents contents = folder_.contents();
  std::span<const HistoryFile> files = contents.files;
  if (files.empty()) return false;
  done_.erase(done_.begin(), done_.lower_bound({files.front().sequence, 0}));
  for (const RollUpFile& roll_up : contents.roll_ups) done_.emplace(roll_up.first, roll_up.last);
  for (bool is_newest = true; !files.empty(); is_newest = false) {
    size_t first = files.size() - 1;
    while (first > 0 && files[first - 1].since_ns / kHour == files.back().since_ns / kHour &&
           files[first - 1].until_ns <= files[first].since_ns) {
      --first;
    }
    const std::span<const HistoryFile> hour = files.subspan(first);
    for (const HistoryFile& file : hour) {
      if (file.bytes >= kLargeFileBytes && MakeIfMissing(contents, {&file, 1})) return true;
    }
    // The oldest hour is losing its files, and would be summed up again after each.
    const bool is_going = first == 0 && files.front().cause == kFollowsOn;
    if (!is_newest && !is_going && MakeIfMissing(contents, hour)) return true;
    files = files.first(first);
  }
  return false;
}

}  // namespace tracerd::inline history
