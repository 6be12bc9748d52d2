// Files that are held open only in case they are needed are in no quota, and a target decides how
// many there are. So they must never take the fds that sessions and connections need.
#pragma once

#include <sys/resource.h>

namespace tracerd {

// The kernel gives out the lowest free number, so all such files together stay within a third of
// the daemon's limit, and none is kept once it is that busy.
inline bool MayKeepOpen(int fd) {
  static const rlim_t limit = [] {
    rlimit files{};
    getrlimit(RLIMIT_NOFILE, &files);
    return files.rlim_cur;
  }();
  return fd < 0 || static_cast<rlim_t>(fd) < limit / 3;
}

}  // namespace tracerd
