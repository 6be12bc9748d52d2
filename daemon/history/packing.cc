#include "daemon/history/packing.h"

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "daemon/history/file_reader.h"
#include "daemon/history/host_session.h"
#include "daemon/history/stream_writer.h"
#include "daemon/history/whole_file.h"
#include "lib/base/units.h"

namespace tracerd::inline history {
namespace {

// A larger file has large batches already.
constexpr uint64_t kMaxFileBytes = kMiB;
// A batch ends with the first sync after any of these.
constexpr uint64_t kBatchNs = 300 * kSecond;
constexpr uint64_t kBatchRows = 16'000;
constexpr uint64_t kBatchMessageBytes = kMiB;

}  // namespace

Status PackNewestFile(HistoryFolder& folder) {
  const FolderContents contents = folder.contents();
  if (contents.files.empty() || contents.files.back().bytes > kMaxFileBytes) return OkStatus();
  const HistoryFile& file = contents.files.back();
  const std::unique_ptr<FileReader> reader = FileReader::Open(folder.Read(file));
  if (!reader) return Corrupt("it is damaged");
  std::vector<std::string> messages;
  StreamWriter out(reader->header(), {}, [&messages](std::string message) {
    messages.push_back(std::move(message));
    return OkStatus();
  });

  uint64_t flushed_ns = file.since_ns, rows_held = 0, bytes_held = 0;
  bool has_notes = false;
  std::vector<uint64_t> watermarks_ns(kOomSource + 1);
  const auto flush = [&] {
    // As at a sync, the batch that says how much time is covered comes last.
    for (const HostSource source : {kSamplesSource, kExecSource, kOomSource, kUsageSource}) {
      out.builder(source).Flush(watermarks_ns[source]);
    }
    flushed_ns = watermarks_ns[kUsageSource];
    rows_held = bytes_held = 0;
    has_notes = false;
  };
  const auto take_rows = [&](const Rows& rows) {
    RowCopier& copier = out.copier(rows.segment.source());
    for (size_t row = rows.begin; row < rows.end; ++row) copier.CopyRow(rows, row);
    rows_held += rows.end - rows.begin;
  };
  const auto take_batch = [&](const v1::Batch& batch) {
    RowCopier& copier = out.copier(batch.source());
    for (const v1::Loss& loss : batch.losses()) copier.CopyLoss(loss);
    for (const v1::Note& note : batch.notes()) copier.builder().AddNote(note.code(), note.text());
    watermarks_ns[batch.source()] = batch.watermark_ns();
    bytes_held += batch.ByteSizeLong();
    // A note has no time but its batch's.
    has_notes = has_notes || !batch.notes().empty();
    const bool is_due = has_notes || rows_held >= kBatchRows || bytes_held >= kBatchMessageBytes ||
                        batch.watermark_ns() >= flushed_ns + kBatchNs;
    if (batch.source() == kUsageSource && is_due) flush();
  };
  const uint64_t reached_ns = reader->Read({.wants = [](uint32_t /*source*/) { return true; },
                                            .take_rows = take_rows,
                                            .take_batch = take_batch});
  if (reached_ns != kNever) return Corrupt("it is damaged");
  flush();
  ASSIGN_OR_RETURN(const std::string bytes, AsRecording(messages));
  return bytes.size() < file.bytes ? folder.Replace(file, bytes) : OkStatus();
}

}  // namespace tracerd::inline history
