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

// As far as the hard limit allows. Returns the new limit, which children inherit.
inline uint64_t RaiseOpenFileLimit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
  return OpenFileLimit();
}

}  // namespace tracerd::inline base
