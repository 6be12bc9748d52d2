// The files of one session's history on disk, and the limits on them. Their names are the index:
// docs/history-format.md describes them. One thread writes, and any may read.
#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/fd.h"
#include "lib/stream/recording.h"

namespace tracerd::inline history {

// Why a file does not simply follow the one before it.
inline constexpr char kFollowsOn[] = "next";
inline constexpr char kRestart[] = "restart";
inline constexpr char kClockStep[] = "clock";
inline constexpr char kDiskFull[] = "disk_full";
inline constexpr char kNotRecorded[] = "not_recorded";

// Beside a message: the index, the header of its record, and what compression may add.
inline constexpr uint64_t kRecordOverheadBytes = 4096;

// Times count from the Unix epoch, in whole milliseconds.
struct HistoryFile {
  // The order of writing, which a step of the clock does not change.
  uint64_t sequence = 0;
  std::string boot;
  uint64_t since_ns = 0;
  uint64_t until_ns = 0;
  std::string cause;
  uint64_t bytes = 0;
  bool is_open = false;
  // Of the file beside it that holds late names. 0: there is none.
  uint64_t names_bytes = 0;
};

// It sums up the files from one sequence number to another.
struct RollUpFile {
  uint64_t first = 0;
  uint64_t last = 0;
  uint64_t bytes = 0;
};

struct DiskLimits {
  uint64_t keep_ns = 0;
  uint64_t disk_bytes = 0;
};

struct FolderContents {
  DiskLimits limits;
  // In the order of writing.
  std::vector<HistoryFile> files;
  std::vector<RollUpFile> roll_ups;
  // Why nothing is being written.
  std::string trouble;

  uint64_t bytes() const;
};

class HistoryFolder {
 public:
  // Makes it if need be, and closes the file that a crash left open. `boot` names this boot.
  static StatusOr<std::unique_ptr<HistoryFolder>> Open(const std::string& path, DiskLimits limits,
                                                       std::string boot);

  FolderContents contents() const;
  DiskLimits limits() const;
  void SetLimits(DiskLimits limits);
  // Logs each new one. Empty: all is well.
  void SetTrouble(const std::string& trouble);

  StatusOr<std::unique_ptr<RecordingReader>> Read(const HistoryFile& file) const;
  StatusOr<std::unique_ptr<RecordingReader>> Read(const RollUpFile& roll_up) const;
  StatusOr<std::unique_ptr<RecordingReader>> ReadNames(const HistoryFile& file) const;

  // Deletes the oldest files until `bytes` more fit the limit. Fails if the disk is nearly full.
  Status MakeRoom(uint64_t bytes);
  // Deletes what is older than `keep`. Unless it `trusts_clock`, only recorded time counts.
  void Expire(uint64_t now_ns, bool trusts_clock);

  // One file is open at a time.
  StatusOr<Fd> Create(uint64_t since_ns, const std::string& cause);
  void SetOpenBytes(uint64_t bytes);
  void SetOpenUntil(uint64_t until_ns);
  StatusOr<Fd> CreateNames();
  void SetOpenNamesBytes(uint64_t bytes);
  void Close();

  // These appear whole or not at all.
  Status Replace(const HistoryFile& file, std::string_view bytes);
  Status AddRollUp(uint64_t first, uint64_t last, std::string_view bytes);

 private:
  HistoryFolder(std::string path, Fd folder, std::string boot)
      : path_(std::move(path)), folder_(std::move(folder)), boot_(std::move(boot)) {}

  void Load(const std::string& name);
  void Close(HistoryFile& file) const;
  void Delete(const std::string& name) const;
  void DeleteWithNames(const HistoryFile& file) const;
  Status WriteWhole(const std::string& name, std::string_view bytes) const;
  // False if only the open file is left.
  bool DeleteOldest();
  void DeleteRollUpsBefore(uint64_t sequence);

  const std::string path_;
  const Fd folder_;
  const std::string boot_;
  mutable std::mutex mutex_;
  FolderContents contents_;
  uint64_t last_sequence_ = 0;
};

}  // namespace tracerd::inline history
