#include "daemon/history/writer.h"

#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "daemon/history/condenser.h"
#include "daemon/history/file_reader.h"
#include "daemon/history/host_session.h"
#include "daemon/history/late_names.h"
#include "daemon/history/packing.h"
#include "daemon/history/stream_writer.h"
#include "lib/base/log.h"
#include "lib/base/units.h"
#include "lib/stream/late_names.h"
#include "lib/stream/merged_addresses.h"
#include "lib/stream/schema.h"

namespace tracerd::inline history {
namespace {

// A file is what damage can cost, what is deleted at once, and what a short window has to read. But
// each repeats the names that it uses.
constexpr uint64_t kMaxFileNs = 900 * kSecond;
constexpr uint64_t kMaxFileSamples = 200'000;
constexpr uint64_t kMaxFileMessageBytes = 16 * kMiB;
constexpr uint64_t kLeastFilesInLimit = 8;
constexpr uint64_t kLateReadingNs = 2 * kSecond;
constexpr uint64_t kLongestWaitNs = 3 * kSecond;
constexpr int64_t kLeastClockStepNs = kSecond;
// The last rows come this long after a pause has begun.
constexpr uint64_t kSettleNs = kSecond;
// The host's session reads usage far more often, unless the daemon is frozen.
constexpr uint64_t kLongestSilenceNs = kMinute;
// A host that boots with a wrong clock has put it right by then.
constexpr uint64_t kTrustClockAfterNs = 600 * kSecond;

}  // namespace

struct HistoryWriter::OpenFile {
  Fd fd;
  std::unique_ptr<RecordingWriter> recording;
  std::optional<StreamWriter> stream;
  std::optional<Condenser> condenser;
  std::optional<LateNameWriter> late_names;
  uint64_t bytes = 0;
  // In the session's clock: the end of the sync that is waiting for its rows.
  uint64_t due_ns = kNever;
  // On the wall clock.
  uint64_t since_ns = 0;
  uint64_t synced_ns = 0;
};

HistoryWriter::HistoryWriter(HistoryFolder& folder) : folder_(folder) {}
HistoryWriter::~HistoryWriter() { Close(kRestart); }

uint64_t HistoryWriter::OnWall(uint64_t time_ns) const {
  return (time_ns + clock_->wall_offset_ns) / kMillisecond * kMillisecond;
}

void HistoryWriter::Add(const v1::StreamMessage& message, const Moment& moment) {
  if (message.has_header()) {
    decoder_.emplace(message.header());
    reached_ns_ = message.header().start_ns();
    watermarks_ns_.resize(message.header().spec().sources_size());
  } else if (message.has_batch() && message.batch().source() < watermarks_ns_.size()) {
    AddBatch(message.batch(), moment);
  } else if (message.has_gap()) {
    Close(kNotRecorded);
  } else if (message.has_summary()) {
    if (paused_since_ns_ == kNever) reached_ns_ = std::max(reached_ns_, message.summary().end_ns());
    Close(kRestart);
  }
}

void HistoryWriter::CloseIfInterrupted(const v1::Batch& batch, const Moment& moment) {
  if (moment.is_paused) paused_since_ns_ = std::min(paused_since_ns_, moment.now_ns);
  if (paused_since_ns_ != kNever &&
      (!moment.is_paused || moment.now_ns > paused_since_ns_ + kSettleNs)) {
    Close(kNotRecorded);
  }
  if (!moment.is_paused) paused_since_ns_ = kNever;
  if (IsHostSession(decoder_->header().spec()) &&
      batch.watermark_ns() > reached_ns_ + kLongestSilenceNs) {
    Close(kNotRecorded);
  }
  if (!clock_) clock_ = moment;
  const int64_t moved_ns = moment.wall_offset_ns - clock_->wall_offset_ns;
  if (std::abs(moved_ns) < kLeastClockStepNs) return;
  const int64_t slept_ns = moment.suspended_ns - clock_->suspended_ns;
  Close(std::abs(moved_ns - slept_ns) < kLeastClockStepNs ? kNotRecorded : kClockStep);
  clock_ = moment;
}

void HistoryWriter::AddBatch(const v1::Batch& batch, const Moment& moment) {
  CloseIfInterrupted(batch, moment);
  const uint64_t watermark_ns = std::min(batch.watermark_ns(), moment.now_ns);
  if (!file_ && !moment.is_paused && watermark_ns >= retry_ns_) {
    if (std::exchange(was_interrupted_, false)) reached_ns_ = std::max(reached_ns_, watermark_ns);
    if (const Status opened = Open(reached_ns_); !opened.ok()) GiveUp(opened);
  }
  if (!moment.is_paused) reached_ns_ = std::max(reached_ns_, watermark_ns);
  watermarks_ns_[batch.source()] = watermark_ns;

  if (file_ && file_->condenser) file_->condenser->StartBatch();
  Status status = decoder_->Decode(batch, {}, [this](const Rows& rows) { Copy(rows); });
  if (!file_) return Expire(watermark_ns);
  RowCopier& copier = file_->stream->copier(batch.source());
  for (const v1::Loss& loss : batch.losses()) copier.CopyLoss(loss, clock_->wall_offset_ns);
  for (const v1::Note& note : batch.notes()) copier.builder().AddNote(note.code(), note.text());
  status.Update(file_->stream->status());
  if (!status.ok()) return GiveUp(status);

  if (!IsTimeToSync(batch)) return;
  const uint64_t end_ns = file_->due_ns;
  Sync(end_ns);
  if (!file_) return;
  Expire(reached_ns_);
  if (IsFull()) {
    Close(kFollowsOn);
    if (end_ns == reached_ns_) return;
    if (const Status opened = Open(end_ns); !opened.ok()) GiveUp(opened);
  } else if (file_->condenser && may_lack_roll_ups_) {
    may_lack_roll_ups_ = roll_ups_.MakeOne();
    // glibc would keep what the last file and its roll-up took.
    if (!may_lack_roll_ups_) malloc_trim(0);
  }
}

bool HistoryWriter::IsTimeToSync(const v1::Batch& batch) {
  OpenFile& file = *file_;
  if (!file.condenser && IsFull()) {
    file.due_ns = reached_ns_;
    return true;
  }
  // The host's rows of usage cover the time between two syncs, so those follow its readings.
  const uint64_t waited_ns = OnWall(reached_ns_) - file.synced_ns;
  const bool is_due = file.condenser ? (waited_ns != 0 && file.condenser->EndsReading(batch)) ||
                                           waited_ns >= kSyncPeriodNs + kLateReadingNs
                                     : waited_ns >= kSyncPeriodNs;
  if (is_due) file.due_ns = std::min(file.due_ns, reached_ns_);
  if (file.due_ns == kNever) return false;
  // Time counts as held only once its rows are here, and samples come later than the others. But a
  // source that is stuck must not add to what a crash loses.
  for (uint32_t source = 0; source < watermarks_ns_.size(); ++source) {
    if (watermarks_ns_[source] >= file.due_ns || (file.condenser && source == kUsageSource))
      continue;
    return reached_ns_ >= file.due_ns + kLongestWaitNs;
  }
  return true;
}

// Also while nothing is written, as in a pause or on a full disk.
void HistoryWriter::Expire(uint64_t now_ns) {
  const uint64_t start_ns = decoder_->header().start_ns();
  const bool has_settled =
      now_ns >= start_ns + std::min(kTrustClockAfterNs, folder_.limits().keep_ns);
  // Only the next file's name will tell of this step.
  const bool has_stepped = !file_ && next_cause_ == kClockStep;
  folder_.Expire(OnWall(now_ns), has_settled && !has_stepped);
}

Status HistoryWriter::Open(uint64_t start_ns) {
  const uint64_t since_ns = OnWall(start_ns);
  ASSIGN_OR_RETURN(Fd fd, folder_.Create(since_ns, next_cause_));
  file_ = std::make_unique<OpenFile>();
  OpenFile& file = *file_;
  file.fd = std::move(fd);
  file.since_ns = file.synced_ns = since_ns;
  ASSIGN_OR_RETURN(file.recording, RecordingWriter::Create(
                                       file.fd.get(), {}, RecordingWriter::Compression::kThorough));
  v1::Header header = decoder_->header();
  header.set_start_ns(since_ns);
  header.set_wall_offset_ns(0);
  while (header.grants_size() < header.spec().sources_size()) header.add_grants();
  for (v1::Grant& grant : *header.mutable_grants()) grant.clear_notes();
  Properties* properties = header.mutable_grants(0)->mutable_properties();
  SetProperty(properties, kFormatProperty, kHistoryFormat);
  const bool is_host = IsHostSession(header.spec());
  if (is_host) SetProperty(properties, kMergedAddressesProperty, 1);

  const auto write = [this, &file](const std::string& message) -> Status {
    RETURN_IF_ERROR(folder_.MakeRoom(message.size() + kRecordOverheadBytes));
    Status written = file.recording->Add(0, message);
    file.bytes = lseek(file.fd.get(), 0, SEEK_CUR);
    folder_.SetOpenBytes(file.bytes);
    return written;
  };
  file.stream.emplace(header, CopyOptions{.merges_addresses = is_host}, write);
  if (is_host) file.condenser.emplace(*file.stream, clock_->wall_offset_ns);
  file.late_names.emplace(folder_, std::move(header));
  return file.stream->status();
}

void HistoryWriter::Copy(const Rows& rows) {
  if (!file_) return;
  if (rows.schema.type() == kLateNameType) return file_->late_names->Add(rows);
  if (file_->condenser) return file_->condenser->Add(rows);
  RowCopier& copier = file_->stream->copier(rows.segment.source());
  for (size_t row = rows.begin; row < rows.end; ++row) {
    copier.CopyRow(rows, row, clock_->wall_offset_ns);
    copier.builder().FlushIfFull();
  }
}

void HistoryWriter::Sync(uint64_t end_ns) {
  OpenFile& file = *file_;
  file.due_ns = kNever;
  if (const Status synced = file.late_names->Sync(); !synced.ok()) return GiveUp(synced);
  const uint64_t until_ns = std::max(OnWall(end_ns), file.synced_ns);
  if (file.condenser) file.condenser->Write(file.synced_ns, until_ns);
  // The highest watermark says how much time a file covers, so that batch is written last.
  const uint32_t last = file.condenser
                            ? uint32_t{kUsageSource}
                            : std::ranges::max_element(watermarks_ns_) - watermarks_ns_.begin();
  for (uint32_t source = 0; source < watermarks_ns_.size(); ++source) {
    const uint64_t watermark_ns = std::min(OnWall(watermarks_ns_[source]), until_ns);
    if (source == last) continue;
    file.stream->builder(source).Flush(file.condenser ? watermark_ns / kSecond * kSecond
                                                      : watermark_ns);
  }
  file.stream->builder(last).Flush(until_ns);
  if (!file.stream->status().ok()) return GiveUp(file.stream->status());
  if (fdatasync(file.fd.get()) != 0) return GiveUp(ErrnoError(errno, "cannot write"));
  folder_.SetOpenUntil(file.synced_ns = until_ns);
  folder_.SetTrouble("");
}

// A file without any is deleted when it is closed, and its name's cause with it.
bool HistoryWriter::HoldsTime() const { return file_ && file_->synced_ns > file_->since_ns; }

bool HistoryWriter::IsFull() const {
  const DiskLimits limits = folder_.limits();
  const uint64_t longest_ns = std::min(kMaxFileNs, limits.keep_ns / kLeastFilesInLimit);
  return file_->since_ns / longest_ns != file_->synced_ns / longest_ns ||
         file_->bytes + file_->late_names->file_bytes() >= limits.disk_bytes / kLeastFilesInLimit ||
         file_->stream->bytes() + file_->late_names->bytes() >= kMaxFileMessageBytes ||
         (file_->condenser && file_->condenser->samples() >= kMaxFileSamples);
}

void HistoryWriter::Close(const std::string& next_cause) {
  // A file that is full has just been synced, and the time since then is the next one's.
  // Any other file's end is rounded up, since no later file covers its last millisecond.
  if (file_ && next_cause != kFollowsOn) Sync(reached_ns_ + kMillisecond - 1);
  was_interrupted_ |= next_cause == kNotRecorded;
  // A gap may have several causes. What expires depends on knowing of each step of the clock.
  const bool has_cause = !HoldsTime() && (next_cause_ == kDiskFull || next_cause_ == kClockStep);
  if (!has_cause || next_cause == kClockStep) next_cause_ = next_cause;
  if (!file_) return;
  // Without its index the file still reads.
  if (folder_.MakeRoom(kRecordOverheadBytes).ok()) file_->recording->Finish().IgnoreError();
  folder_.SetOpenBytes(lseek(file_->fd.get(), 0, SEEK_CUR));
  const bool packs = file_->condenser && HoldsTime();
  file_.reset();
  folder_.Close();
  if (const Status packed = packs ? PackNewestFile(folder_) : OkStatus(); !packed.ok()) {
    Log(LogLevel::kInfo, "the history's newest file is not packed: {}", MessageOf(packed));
  }
  may_lack_roll_ups_ = true;
}

void HistoryWriter::GiveUp(const Status& status) {
  folder_.SetTrouble(MessageOf(status));
  const bool is_full = absl::IsResourceExhausted(status) || ErrnoOf(status) == ENOSPC;
  if (HoldsTime() || next_cause_ != kClockStep) next_cause_ = is_full ? kDiskFull : kNotRecorded;
  retry_ns_ = reached_ns_ + kSyncPeriodNs;
  if (file_) folder_.Close();
  file_.reset();
}

}  // namespace tracerd::inline history
