// Saves a session's history as recordings: when asked to, and when it would otherwise be gone
// without anybody having read it. Thread-safe.
#pragma once

#include <atomic>
#include <functional>

#include "daemon/store/recording_store.h"
#include "daemon/store/subscription.h"

namespace tracerd::inline session {

class SessionResult {
 public:
  // All references must outlive it.
  SessionResult(const Caller& owner, const v1::SessionSpec& spec, bool standing, History& history,
                RecordingStore& store)
      : owner_(owner), spec_(spec), history_(history), store_(store), snapshots_(standing) {}

  // Among `caller`'s recordings. It may replace the session's own older snapshots.
  StatusOr<std::string> Snapshot(const Caller& caller);
  // Passes a new subscription to `read`, and notes whether the owner now has the whole result.
  Status Read(const Caller& caller, const SubscribeOptions& options,
              const std::function<Status(Subscription&)>& read);

  // These two give an empty name if there was nothing to save, and delete nothing to make room.

  // Saves the history, unless it has been read or is being read. It tries only once.
  StatusOr<std::string> SaveIfUnread();
  // For a history that goes with the daemon.
  StatusOr<std::string> SaveIfAny();

 private:
  StatusOr<std::string> Save(const Caller& caller, RecordingStore::Series* series);
  void NoteTaken(uint64_t rows);

  const Caller& owner_;
  const v1::SessionSpec& spec_;
  History& history_;
  RecordingStore& store_;
  RecordingStore::Series snapshots_;
  // Subscribers that will read on to the session's end.
  std::atomic<int> readers_ = 0;
  // The session's rows up to this one have been read or saved.
  std::atomic<uint64_t> taken_rows_ = 0;
  std::atomic<bool> tried_ = false;
};

}  // namespace tracerd::inline session
