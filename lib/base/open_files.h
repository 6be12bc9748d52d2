// This process's limit on open files.
#pragma once

#include <sys/resource.h>

#include <cstdint>

namespace tracerd::inline base {

inline uint64_t OpenFileLimit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return limit.rlim_cur;
}

// Raises the soft limit to the hard limit, and returns it. Children inherit the new limit.
inline uint64_t RaiseOpenFileLimit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
  return OpenFileLimit();
}

}  // namespace tracerd::inline base
