// The fds and memory of a daemon and its helpers over time.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <vector>

namespace tracerd::rig {

class Footprints {
 public:
  explicit Footprints(pid_t daemon) : daemon_(daemon) {}

  void Sample();
  // Prints each quarter's median. The first quarter fills the caches, and after it nothing may
  // grow by more than noise: the last is held to the second. A short form has fds level only in its
  // second half, and ends before the caches are full, so its memory is held to their size.
  void ExpectLevel() const;

 private:
  struct Series {
    const char* name;
    uint64_t noise;
    // For memory, a bound on what it is with full caches; else 0.
    uint64_t full_kib;
    std::vector<uint64_t> samples;
  };

  pid_t daemon_;
  Series fds_{"daemon fds", 16, 0};
  Series threads_{"daemon threads", 4, 0};
  Series memory_{"daemon KiB", 2048, 64 << 10};
  Series helper_fds_{"helper fds", 8, 0};
  // Two helpers, which take in and let go of whole libraries.
  Series helper_memory_{"helper KiB", 8192, 128 << 10};
};

}  // namespace tracerd::rig
