// The part of its owner's quota that one session's history holds. Not thread-safe.
#pragma once

#include <vector>

#include "daemon/policy/quotas.h"
#include "tracerd/v1/spec.pb.h"

namespace tracerd::inline store {

class HistoryBudget {
 public:
  // Both references must outlive it.
  HistoryBudget(Quotas& quotas, const Caller& owner) : quotas_(quotas), owner_(owner) {}

  // Takes what the history starts with.
  Status Open(const v1::SessionSpec& spec);
  uint64_t bytes() const;
  // For a history that is limited only by a time: grows or shrinks towards `wanted_bytes`, as far
  // as the quota allows. Returns bytes().
  uint64_t Fit(uint64_t wanted_bytes);

 private:
  bool Grow();

  Quotas& quotas_;
  const Caller& owner_;
  bool grows_ = false;
  uint64_t first_bytes_ = 0;
  Allowance first_;
  std::vector<Allowance> steps_;
};

}  // namespace tracerd::inline store
