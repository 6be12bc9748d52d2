// Files that are held open only in case they are needed are in no quota, and a target decides how
// many there are. So they are let go as the daemon's fds grow scarce.
#pragma once

#include "lib/base/open_files.h"

namespace tracerd::inline host {

// The kernel gives out the lowest free number, so all such files together stay within a third of
// the daemon's limit, and none is kept once it is that busy.
inline bool MayKeepOpen(int fd) {
  static const uint64_t limit = OpenFileLimit();
  return fd < 0 || static_cast<uint64_t>(fd) < limit / 3;
}

}  // namespace tracerd::inline host
