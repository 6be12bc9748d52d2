// Bounds the files that are kept open only in case they are needed. No quota covers them and the
// target controls their number, so they are closed when the daemon runs short of fds.
#pragma once

#include "lib/base/open_files.h"

namespace tracerd::inline host {

// Whether a newly opened fd may be kept. The kernel gives out the lowest free number, so testing
// the number keeps such files within a third of the daemon's limit.
inline bool MayKeepOpen(int fd) {
  static const uint64_t limit = OpenFileLimit();
  return fd < 0 || static_cast<uint64_t>(fd) < limit / 3;
}

}  // namespace tracerd::inline host
