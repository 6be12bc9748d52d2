// All that a caller can make grow has a limit per caller and in total. Thread-safe.
#pragma once

#include <absl/synchronization/mutex.h>

#include <array>
#include <map>

#include "daemon/policy/caller.h"

namespace tracerd::inline policy {

enum class Resource { kSessions, kConnections, kFds, kBuffer, kHistory, kProbes, kSampleRate };
inline constexpr size_t kResourceCount = 7;

// Its key in the config's [limits.*] tables.
std::string_view ResourceName(Resource resource);

// The most that the total of fds can be.
uint64_t FdsForSessions(uint64_t open_file_limit);

using Amounts = std::array<uint64_t, kResourceCount>;

struct QuotaLimits {
  // For each caller of that scope.
  Amounts own;
  Amounts host;
  // For all callers together. Those without scope `host` share half of it, or up to five
  // eighths if one of them could take that half.
  Amounts total;

  static QuotaLimits Defaults();
};

class Quotas;

// An amount of a resource, given back on destruction.
class Allowance {
 public:
  Allowance() = default;
  Allowance(Allowance&& other) noexcept { *this = std::move(other); }
  Allowance& operator=(Allowance&& other) noexcept;
  ~Allowance();

 private:
  friend class Quotas;
  Quotas* quotas_ = nullptr;
  uid_t uid_ = 0;
  bool privileged_ = false;
  Resource resource_ = Resource::kSessions;
  uint64_t amount_ = 0;
};

class Quotas {
 public:
  explicit Quotas(const QuotaLimits& limits = QuotaLimits::Defaults()) : limits_(limits) {}

  void SetLimits(const QuotaLimits& limits);
  // A refusal names the limit, and gives the amounts needed and allowed.
  StatusOr<Allowance> Acquire(const Caller& caller, Resource resource, uint64_t amount);
  uint64_t Available(const Caller& caller, Resource resource) const;
  uint64_t InUse(Resource resource) const;
  uint64_t TotalLimit(Resource resource) const;

 private:
  friend class Allowance;
  struct Room {
    uint64_t left;
    uint64_t limit;
    std::string_view table;
  };
  Room Tightest(const Caller& caller, Resource resource) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Release(const Allowance& allowance);

  mutable absl::Mutex mutex_;
  QuotaLimits limits_ ABSL_GUARDED_BY(mutex_);
  std::map<uid_t, Amounts> by_caller_ ABSL_GUARDED_BY(mutex_);
  Amounts unprivileged_ ABSL_GUARDED_BY(mutex_){};
  Amounts all_ ABSL_GUARDED_BY(mutex_){};
};

}  // namespace tracerd::inline policy
