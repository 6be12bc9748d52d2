// Saves a session's history as recordings: when asked to, and when the session goes. Thread-safe.
#pragma once

#include "daemon/store/recording_store.h"

namespace tracerd::inline session {

class SessionResult {
 public:
  // All references must outlive it.
  SessionResult(const Caller& owner, const v1::SessionSpec& spec, bool standing, History& history,
                RecordingStore& store)
      : owner_(owner), spec_(spec), history_(history), store_(store), snapshots_(standing) {}

  // Among `caller`'s recordings. It may replace the session's own older snapshots.
  StatusOr<std::string> Snapshot(const Caller& caller);

  // These two give an empty name if there was nothing to save, and delete nothing to make room.

  // For a session that is stopped, or expires.
  StatusOr<std::string> SaveAtEnd();
  // For a history that goes with the daemon.
  StatusOr<std::string> SaveAtShutdown();

 private:
  const Caller& owner_;
  const v1::SessionSpec& spec_;
  History& history_;
  RecordingStore& store_;
  RecordingStore::Series snapshots_;
};

}  // namespace tracerd::inline session
