// Tells whether any task that a target started still lives, even one whose parent has exited, which
// no walk of /proc could find. Each thread gets a perf event that records nothing. New tasks
// inherit it, and the kernel hangs it up when the last of them has exited.
#pragma once

#include <sys/types.h>

#include <memory>
#include <vector>

#include "daemon/policy/quotas.h"
#include "lib/base/fd.h"

namespace tracerd::inline tasks {

class OffspringWatch {
 public:
  OffspringWatch(const std::vector<pid_t>& processes, const Caller& caller, Quotas& quotas);

  // Of the watched threads, and of all that they have started.
  bool AnyLives() const;
  // Whether every thread is watched.
  bool complete() const { return complete_; }

 private:
  struct Unmap {
    void operator()(void* page) const;
  };
  struct Event {
    Allowance allowance;
    Fd fd;
    // An event without a mapping always polls as hung up.
    std::unique_ptr<void, Unmap> page;
  };

  // False if the thread is there, and cannot be watched.
  bool Watch(pid_t tid, const Caller& caller, Quotas& quotas);

  std::vector<Event> events_;
  bool complete_ = true;
};

}  // namespace tracerd::inline tasks
