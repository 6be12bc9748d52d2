// Compares two profiles, which may be of different builds.
#pragma once

#include <string>
#include <vector>

#include "lib/analysis/distinct_names.h"
#include "lib/analysis/profile.h"

namespace tracerd::inline analysis {

// The name under which a function of `table` is the same in `other`, which may be of another build:
// without a compiler's suffix such as .isra.0. One that has only an address is "[unnamed in
// libc.so.6]", unless both have the very same file. `names` must be of both tables.
std::string ComparableName(const FrameTable& table, FunctionId function, const FrameTable& other,
                           const DistinctNames& names);

// Whether their amounts can be subtracted: both are times of one kind, or counts of one event.
bool AmountsCompare(const Profile& before, const Profile& after);
// Nanoseconds if the profile has time, else events.
uint64_t AmountOf(const Profile& profile, const Cost& cost);

struct FunctionChange {
  struct Side {
    Cost self;
    Cost total;
  };
  std::string name;
  // The path of its module: in `after`, if it is there.
  std::string module;
  Side before;
  Side after;
};

// The largest change first: of the self or the total cost, by amount if they compare, else by
// share.
std::vector<FunctionChange> CompareFunctions(const Profile& before, const Profile& after,
                                             Inlining inlining, bool by_total);

}  // namespace tracerd::inline analysis
