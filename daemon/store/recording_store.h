// The recordings that snapshots save on the host. Those of scope host share one folder, and each
// other user has one of their own. Thread-safe.
#pragma once

#include <absl/synchronization/mutex.h>

#include <map>
#include <set>
#include <string>
#include <vector>

#include "daemon/policy/caller.h"
#include "daemon/store/history.h"
#include "lib/base/fd.h"
#include "tracerd/v1/service.pb.h"

namespace tracerd::inline store {

class RecordingStore {
 public:
  RecordingStore(std::string directory, uint64_t max_bytes)
      : directory_(std::move(directory)), max_bytes_(max_bytes) {}

  // The recordings that one session has saved, which are all that its snapshots may replace.
  class Series {
   public:
    // A standing session is the same one after a restart, so all that bear its name are its own.
    explicit Series(bool standing) : standing_(standing) {}

   private:
    friend class RecordingStore;
    const bool standing_;
    std::map<std::string, std::set<std::string>> names_by_folder_;
  };

  // Writes the history as it is now, and gives its name. The file appears whole or not at all. The
  // oldest of `series` are deleted to stay under the session's cap and the owner's; with a null
  // `series`, nothing is.
  StatusOr<std::string> Save(const Caller& owner, const v1::SessionSpec& spec, History& history,
                             Series* series);

  bool SameFolder(const Caller& a, const Caller& b) const { return FolderOf(a) == FolderOf(b); }
  // Oldest first.
  std::vector<v1::RecordingInfo> List(const Caller& caller) const;
  StatusOr<Fd> Open(const Caller& caller, const std::string& name) const;
  Status Delete(const Caller& caller, const std::string& name);

 private:
  std::string FolderOf(const Caller& caller) const;
  StatusOr<std::string> PathOf(const Caller& caller, const std::string& name) const;
  absl::Mutex& WritingOf(uid_t user);
  uint64_t ShareOf(const Caller& owner) const;
  // For a new recording of `size` bytes. If it fails, it has deleted nothing.
  Status MakeRoom(const Caller& owner, const v1::SessionSpec& spec, uint64_t size, Series* series)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(publishing_);

  const std::string directory_;
  const uint64_t max_bytes_;
  absl::Mutex publishing_;
  std::map<uid_t, absl::Mutex> writing_ ABSL_GUARDED_BY(publishing_);
};

}  // namespace tracerd::inline store
