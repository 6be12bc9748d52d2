// Detects that a session's target has ended, or that the caller may no longer trace it.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "daemon/policy/quotas.h"
#include "daemon/source/target.h"
#include "daemon/tasks/target_offspring_watch.h"

namespace tracerd::inline tasks {

// Why the session ended, for its summary.
struct Ending {
  std::string reason;
  std::string detail;
};

class TargetWatch {
 public:
  static StatusOr<std::unique_ptr<TargetWatch>> Create(const Target& target, const Caller& caller,
                                                       Quotas& quotas);
  ~TargetWatch();

  // For a target with all its descendants: it then lasts as long as those that start from now on.
  void WatchLaterChildren(Quotas& quotas);

  void AddWakeups(std::vector<int>& fds) const;
  // When Check is next due, if no fd is ready before.
  uint64_t deadline_ns() const { return deadline_ns_; }
  std::optional<Ending> Check(uint64_t now_ns);

 private:
  class Task;
  TargetWatch(const Target& target, const Caller& caller);

  const Target& target_;
  const Caller& caller_;
  Allowance fds_;
  std::vector<std::unique_ptr<Task>> tasks_;
  std::optional<OffspringWatch> offspring_;
  uint64_t deadline_ns_ = 0;
};

}  // namespace tracerd::inline tasks
