// A JIT's map may name code long after its samples are on disk. Such names are kept beside the file
// that was open when they came, and replace the unnamed frames as those are read.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include "daemon/history/folder.h"
#include "daemon/history/stream_writer.h"

namespace tracerd::inline history {

// For the folder's open file.
class LateNameWriter {
 public:
  // Keeps a reference to `folder`. `header` is that file's.
  LateNameWriter(HistoryFolder& folder, v1::Header header)
      : folder_(folder), header_(std::move(header)) {}

  // Rows of the type `late_name`.
  void Add(const Rows& rows);
  Status Sync();
  uint64_t bytes() const { return stream_ ? stream_->bytes() : 0; }
  uint64_t file_bytes() const { return file_bytes_; }

 private:
  Status Write(const std::string& message);

  HistoryFolder& folder_;
  const v1::Header header_;
  Fd fd_;
  std::unique_ptr<RecordingWriter> recording_;
  std::optional<StreamWriter> stream_;
  uint64_t file_bytes_ = 0;
  bool is_synced_ = true;
};

// It reads no file until it is asked for a name, and then only as far as that name.
class LateNameReader {
 public:
  // Keeps references to its arguments.
  LateNameReader(const HistoryFolder& folder, std::span<const HistoryFile> files);

  // The frames to come are those of `piece`, which is a part of `files`.
  void GoTo(std::span<const HistoryFile> piece);
  std::optional<LateName> Find(const v1::Module& module, uint64_t address);
  // It holds as many names as it may, and reads no more.
  bool is_full() const;

 private:
  void Load(size_t file);

  const HistoryFolder& folder_;
  const std::span<const HistoryFile> files_;
  // Places in `files_`. From `end_` on they are of a later session, which names no earlier frames.
  size_t current_ = 0, next_to_load_ = 0, end_ = 0;
  const StreamInfo stream_;
  Segment named_{stream_, 0};
  RowCopier copier_;
  size_t names_ = 0;
  bool has_failed_ = false;
  // By module and address, and then by file, since a JIT uses an address again: ids in `named_`.
  absl::flat_hash_map<std::pair<std::string, uint64_t>, std::map<size_t, uint32_t>> frames_;
};

}  // namespace tracerd::inline history
