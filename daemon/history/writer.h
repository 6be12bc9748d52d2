// Writes a session's stream into its folder. Not thread-safe.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "daemon/history/batch_decoder.h"
#include "daemon/history/folder.h"
#include "daemon/history/roll_up.h"

namespace tracerd::inline history {

// How things stand when a message is taken.
struct Moment {
  uint64_t now_ns = 0;
  int64_t wall_offset_ns = 0;
  // How long the host has been suspended, which moves the offset although the clock is right.
  int64_t suspended_ns = 0;
  bool is_paused = false;
};

class HistoryWriter {
 public:
  // Keeps a reference to `folder`.
  explicit HistoryWriter(HistoryFolder& folder);
  ~HistoryWriter();

  // A failure to write becomes a gap and the folder's trouble, and it tries again later.
  void Add(const v1::StreamMessage& message, const Moment& moment);

 private:
  struct OpenFile;

  void AddBatch(const v1::Batch& batch, const Moment& moment);
  void CloseIfInterrupted(const v1::Batch& batch, const Moment& moment);
  void Expire(uint64_t now_ns);
  bool IsTimeToSync(const v1::Batch& batch);
  Status Open(uint64_t start_ns);
  void Copy(const Rows& rows);
  void Sync(uint64_t end_ns);
  bool HoldsTime() const;
  bool IsFull() const;
  void Close(const std::string& next_cause);
  void GiveUp(const Status& status);
  uint64_t OnWall(uint64_t time_ns) const;

  HistoryFolder& folder_;
  RollUpMaker roll_ups_{folder_};
  bool may_lack_roll_ups_ = true;
  std::optional<BatchDecoder> decoder_;
  std::unique_ptr<OpenFile> file_;
  std::string next_cause_ = kRestart;
  // The time since the last batch has no data.
  bool was_interrupted_ = false;
  // That of the open file's start, or of the last file's.
  std::optional<Moment> clock_;
  // These are in the session's clock.
  uint64_t reached_ns_ = 0;
  uint64_t retry_ns_ = 0;
  uint64_t paused_since_ns_ = kNever;
  std::vector<uint64_t> watermarks_ns_;
};

}  // namespace tracerd::inline history
