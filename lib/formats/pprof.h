// The gzipped protobuf that `go tool pprof` and continuous profilers read.
#pragma once

#include <span>
#include <string>

#include "lib/analysis/profile.h"
#include "lib/base/status.h"

namespace tracerd::inline formats {

// The profiles are those of one fold, and there is at least one. Each sample has its count, and a
// value for each event. Its labels are comm, and host, pid and tid as far as the fold kept them.
StatusOr<std::string> EncodePprof(std::span<const Profile> profiles,
                                  Inlining inlining = Inlining::kShow);

}  // namespace tracerd::inline formats
