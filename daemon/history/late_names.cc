#include "daemon/history/late_names.h"

#include <unistd.h>

#include <algorithm>

#include "daemon/history/file_reader.h"

namespace tracerd::inline history {
namespace {

// For one query. Each takes some 300 bytes.
constexpr size_t kMaxNames = 100'000;

}  // namespace

Status LateNameWriter::Write(const std::string& message) {
  RETURN_IF_ERROR(folder_.MakeRoom(message.size() + kRecordOverheadBytes));
  if (!recording_) {
    ASSIGN_OR_RETURN(fd_, folder_.CreateNames());
    ASSIGN_OR_RETURN(recording_, RecordingWriter::Create(fd_.get()));
  }
  Status written = recording_->Add(0, message);
  file_bytes_ = lseek(fd_.get(), 0, SEEK_CUR);
  folder_.SetOpenNamesBytes(file_bytes_);
  return written;
}

void LateNameWriter::Add(const Rows& rows) {
  if (!stream_) {
    stream_.emplace(header_, CopyOptions(),
                    [this](const std::string& message) { return Write(message); });
  }
  for (size_t row = rows.begin; row < rows.end; ++row) {
    stream_->copier(0).CopyRow(rows, row)[0] = header_.start_ns();
    stream_->builder(0).FlushIfFull();
  }
  is_synced_ = false;
}

Status LateNameWriter::Sync() {
  if (std::exchange(is_synced_, true) || !stream_) return OkStatus();
  stream_->builder(0).Flush(header_.start_ns());
  RETURN_IF_ERROR(stream_->status());
  return fdatasync(fd_.get()) == 0 ? OkStatus() : ErrnoError(errno, "cannot write");
}

LateNameReader::LateNameReader(const HistoryFolder& folder, std::span<const HistoryFile> files)
    : folder_(folder), files_(files), copier_(0, [this](const v1::Batch& batch, uint64_t /*rows*/) {
        has_failed_ = has_failed_ || !named_.Define(batch.definitions()).ok();
      }) {}

void LateNameReader::GoTo(std::span<const HistoryFile> piece) {
  current_ = piece.data() - files_.data();
  next_to_load_ = std::max(next_to_load_, current_);
  end_ = std::max(end_, current_ + piece.size());
  while (end_ < files_.size() && files_[end_].cause != kRestart &&
         files_[end_].boot == files_[end_ - 1].boot) {
    ++end_;
  }
}

bool LateNameReader::is_full() const { return has_failed_ || names_ >= kMaxNames; }

void LateNameReader::Load(size_t file) {
  if (files_[file].names_bytes == 0) return;
  const std::unique_ptr<FileReader> reader = FileReader::Open(folder_.ReadNames(files_[file]));
  if (!reader) return;
  const auto take_rows = [&](const Rows& rows) {
    const int unnamed = rows.schema.Field("frame"), named = rows.schema.Field("named");
    for (size_t row = rows.begin; row < rows.end && !is_full(); ++row, ++names_) {
      const v1::Frame& frame = rows.segment.frame(rows.value(row, unnamed));
      frames_[{rows.segment.module(frame.module()).SerializeAsString(), frame.address()}].emplace(
          file, copier_.Frame(rows.segment, rows.value(row, named)));
    }
  };
  reader->Read({.wants = [](uint32_t /*source*/) { return true; }, .take_rows = take_rows});
  copier_.builder().Flush(0);
}

std::optional<LateName> LateNameReader::Find(const v1::Module& module, uint64_t address) {
  const std::pair key(module.SerializeAsString(), address);
  while (true) {
    if (const auto known = frames_.find(key); known != frames_.end()) {
      const auto name = known->second.lower_bound(current_);
      if (name != known->second.end() && name->second <= named_.frames()) {
        return LateName{named_, named_.frame(name->second)};
      }
    }
    if (next_to_load_ >= end_ || is_full()) return std::nullopt;
    Load(next_to_load_++);
  }
}

}  // namespace tracerd::inline history
