// Something that the page can show: a history on disk, a session or a file.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "client/web/query.h"
#include "client/web/timeline.h"
#include "lib/analysis/profile_fold.h"

namespace tracerd::inline web {

// True once nobody waits for the answer. Long work asks it now and then.
using IsAbandoned = std::function<bool()>;

struct RangeProfile {
  // Holds the profile's table.
  std::shared_ptr<const ProfileFold> fold;
  Profile profile;
  // How much of the range is on record.
  uint64_t covered_ns = 0;
  // About the profile, and about what could not be read.
  std::vector<std::string> caveats;
  std::vector<std::string> notes;
};

// Thread-safe.
class PageSource {
 public:
  virtual ~PageSource() = default;

  virtual StatusOr<Timeline> ReadTimeline(const Query& query, const IsAbandoned& is_abandoned) = 0;
  // Of the query's tasks and event.
  virtual StatusOr<RangeProfile> ReadProfile(const Query& query, WallRange range,
                                             const IsAbandoned& is_abandoned) = 0;
  // A .tracer file of the range, with every task in it.
  virtual StatusOr<std::string> CutRecording(WallRange range, const IsAbandoned& is_abandoned) = 0;
};

}  // namespace tracerd::inline web
