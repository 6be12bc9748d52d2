// The forks, renames and exits of a target's threads, stamped by the clock of tracefs's records.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <deque>
#include <string>
#include <vector>

#include "lib/base/status.h"

namespace tracerd::inline tracefs {

struct ThreadChange {
  enum Kind { kNewProcess, kNewThread, kRename, kExit, kLoss };
  Kind kind;
  uint64_t time_ns;
  // The thread that was running, and the one that has changed.
  pid_t actor;
  pid_t tid;
  std::string comm;
};

class ThreadChanges {
 public:
  virtual ~ThreadChanges() = default;

  virtual Status Start() = 0;
  virtual void AddWakeups(std::vector<int>& fds) const = 0;
  // Adds those up to `now_ns`, and keeps `changes` in time order.
  virtual Status Collect(uint64_t now_ns, std::deque<ThreadChange>& changes) = 0;
};

}  // namespace tracerd::inline tracefs
