#include "daemon/store/history_budget.h"

#include <unistd.h>

#include <algorithm>

#include "lib/base/units.h"

namespace tracerd::inline store {
namespace {

// How far the one subscriber of an attached session may fall behind before it misses rows.
constexpr uint64_t kAttachedBytes = 24 * kMiB;
constexpr uint64_t kDetachedBytes = 32 * kMiB;
constexpr uint64_t kStepBytes = kMiB;

// The default quotas are more than a small host has.
uint64_t MaxBytesOfAllHistories() {
  static const uint64_t bytes = static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * getpagesize() / 4;
  return bytes;
}

}  // namespace

Status HistoryBudget::Open(const v1::SessionSpec& spec) {
  const bool detached = !spec.name().empty();
  grows_ = detached && spec.keep_ns() != 0 && spec.keep_bytes() == 0;
  first_bytes_ = !detached                ? kAttachedBytes
                 : spec.keep_bytes() != 0 ? spec.keep_bytes()
                                          : kDetachedBytes;
  if (grows_) {
    first_bytes_ =
        std::clamp(quotas_.Available(owner_, Resource::kHistory), kStepBytes, first_bytes_);
  }
  ASSIGN_OR_RETURN(first_, quotas_.Acquire(owner_, Resource::kHistory, first_bytes_));
  return OkStatus();
}

uint64_t HistoryBudget::bytes() const { return first_bytes_ + steps_.size() * kStepBytes; }

uint64_t HistoryBudget::Fit(uint64_t wanted_bytes) {
  while (!steps_.empty() && bytes() >= wanted_bytes + 2 * kStepBytes) steps_.pop_back();
  while (grows_ && bytes() < wanted_bytes && Grow()) {
  }
  return bytes();
}

bool HistoryBudget::Grow() {
  // It leaves room for an attached session, so that its owner can still run a command.
  if (quotas_.Available(owner_, Resource::kHistory) < kStepBytes + kAttachedBytes) return false;
  if (quotas_.InUse(Resource::kHistory) >= MaxBytesOfAllHistories()) return false;
  StatusOr<Allowance> step = quotas_.Acquire(owner_, Resource::kHistory, kStepBytes);
  if (!step.ok()) return false;
  steps_.push_back(*std::move(step));
  return true;
}

}  // namespace tracerd::inline store
