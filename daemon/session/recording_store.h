// The recordings that snapshots save on the host. Those of scope host share one folder, and each
// other user has one of their own. Thread-safe.
#pragma once

#include <absl/synchronization/mutex.h>

#include <map>
#include <string>
#include <vector>

#include "daemon/policy/caller.h"
#include "daemon/session/history.h"
#include "lib/base/fd.h"
#include "tracerd/v1/service.pb.h"

namespace tracerd {

class RecordingStore {
 public:
  RecordingStore(std::string directory, uint64_t most_bytes)
      : directory_(std::move(directory)), most_bytes_(most_bytes) {}

  // Writes the history as it is now, and returns the recording's name. The file appears whole or
  // not at all. Older recordings are deleted to stay under the session's cap and the owner's.
  StatusOr<std::string> Save(const Caller& owner, const v1::SessionSpec& spec, History& history);

  // Oldest first.
  std::vector<v1::RecordingInfo> List(const Caller& caller) const;
  StatusOr<Fd> Open(const Caller& caller, const std::string& name) const;
  Status Delete(const Caller& caller, const std::string& name);

 private:
  std::string FolderOf(const Caller& caller) const;
  StatusOr<std::string> PathOf(const Caller& caller, const std::string& name) const;
  absl::Mutex& WritingOf(uid_t user);
  void MakeRoom(const Caller& owner, std::string_view prefix, uint64_t most_bytes);

  const std::string directory_;
  const uint64_t most_bytes_;
  absl::Mutex publishing_;
  std::map<uid_t, absl::Mutex> writing_ ABSL_GUARDED_BY(publishing_);
};

}  // namespace tracerd
