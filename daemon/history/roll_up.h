// Roll-ups of the host's history, which make long windows quick: one for each hour, and one for
// each large file. They have usage by the minute, OOM kills, and thinned samples without threads.
#pragma once

#include <optional>
#include <set>
#include <span>
#include <utility>

#include "daemon/history/folder.h"

namespace tracerd::inline history {

inline constexpr uint64_t kRollUpStepNs = kMinute;

class RollUpMaker {
 public:
  // Keeps a reference to `folder`.
  explicit RollUpMaker(HistoryFolder& folder) : folder_(folder) {}

  // Makes the newest that is missing. False if none is.
  bool MakeOne();

 private:
  bool MakeIfMissing(const FolderContents& contents, std::span<const HistoryFile> files);

  HistoryFolder& folder_;
  // Those that exist or have been tried, by their first and last files.
  std::set<std::pair<uint64_t, uint64_t>> done_;
};

}  // namespace tracerd::inline history
