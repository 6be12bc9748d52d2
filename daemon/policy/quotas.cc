#include "daemon/policy/quotas.h"

#include "lib/base/open_files.h"
#include "lib/base/units.h"

namespace tracerd::inline policy {
namespace {

std::string FormatAmount(Resource resource, uint64_t amount) {
  const bool is_size = resource == Resource::kBuffer || resource == Resource::kHistory;
  return is_size ? FormatSize(amount) : std::to_string(amount);
}

// The limits on fds are also held under the process's own, which no config can raise.
std::string OpenFileLimitRemark(uint64_t total_fds) {
  if (total_fds < FdsForSessions(OpenFileLimit())) return "";
  return fmt::format(" and its LimitNOFILE, now {}", OpenFileLimit());
}

}  // namespace

std::string_view ResourceName(Resource resource) {
  constexpr std::string_view kNames[kResourceCount] = {
      "sessions", "connections", "fds", "buffer", "history", "probes", "sample_rate"};
  return kNames[static_cast<size_t>(resource)];
}

uint64_t FdsForSessions(uint64_t open_file_limit) {
  // A quarter stays free for connections, which take two each, and for files opened in passing.
  return open_file_limit - open_file_limit / 4;
}

QuotaLimits QuotaLimits::Defaults() {
  return {.own = {16, 64, 16384, 512 * kMiB, 512 * kMiB, 1024, 200'000},
          .host = {128, 512, 131072, 4 * kGiB, 4 * kGiB, 8192, 2'000'000},
          .total = {256, 2048, 262144, 8 * kGiB, 8 * kGiB, 16384, 4'000'000}};
}

Allowance& Allowance::operator=(Allowance&& other) noexcept {
  std::swap(quotas_, other.quotas_);
  std::swap(uid_, other.uid_);
  std::swap(privileged_, other.privileged_);
  std::swap(resource_, other.resource_);
  std::swap(amount_, other.amount_);
  // What this held goes back now, and not whenever `other` ends.
  if (Quotas* quotas = std::exchange(other.quotas_, nullptr)) quotas->Release(other);
  return *this;
}

Allowance::~Allowance() {
  if (quotas_ != nullptr) quotas_->Release(*this);
}

void Quotas::SetLimits(const QuotaLimits& limits) {
  const absl::MutexLock lock(&mutex_);
  limits_ = limits;
}

Quotas::Room Quotas::Tightest(const Caller& caller, Resource resource) const {
  const auto index = static_cast<size_t>(resource);
  const auto room = [](uint64_t limit, uint64_t used, std::string_view table) {
    return Room{limit - std::min(limit, used), limit, table};
  };
  const auto tighter = [](const Room& a, const Room& b) { return b.left < a.left ? b : a; };
  const auto account = by_caller_.find(caller.uid);
  const uint64_t used = account == by_caller_.end() ? 0 : account->second[index];
  const Room total = room(limits_.total[index], all_[index], "total");
  if (caller.has_host_scope()) return tighter(room(limits_.host[index], used, "host"), total);
  const uint64_t half = limits_.total[index] / 2;
  const Room own = tighter(room(limits_.own[index], used, "own"), room(half, used, "total"));
  // Whatever one plain user takes, an eighth is left for the others.
  const uint64_t shared = std::max(half, std::min(limits_.own[index], half) + half / 4);
  return tighter(tighter(own, room(shared, unprivileged_[index], "total")), total);
}

StatusOr<Allowance> Quotas::Acquire(const Caller& caller, Resource resource, uint64_t amount) {
  const auto index = static_cast<size_t>(resource);
  Allowance allowance;
  const absl::MutexLock lock(&mutex_);
  const Room room = Tightest(caller, resource);
  if (amount > room.left) {
    return Exhausted(
        "over the limit on {0}: {1} needed, {2} left of {3} allowed; ask for less, end another "
        "session, or raise limits.{4}.{0} in the daemon's config{5}",
        ResourceName(resource), FormatAmount(resource, amount), FormatAmount(resource, room.left),
        FormatAmount(resource, room.limit), room.table,
        resource == Resource::kFds ? OpenFileLimitRemark(limits_.total[index]) : "");
  }
  by_caller_[caller.uid][index] += amount;
  all_[index] += amount;
  if (!caller.has_host_scope()) unprivileged_[index] += amount;
  allowance.quotas_ = this;
  allowance.uid_ = caller.uid;
  allowance.privileged_ = caller.has_host_scope();
  allowance.resource_ = resource;
  allowance.amount_ = amount;
  return allowance;
}

void Quotas::Release(const Allowance& allowance) {
  const auto index = static_cast<size_t>(allowance.resource_);
  const absl::MutexLock lock(&mutex_);
  Amounts& account = by_caller_[allowance.uid_];
  account[index] -= allowance.amount_;
  if (account == Amounts{}) by_caller_.erase(allowance.uid_);
  all_[index] -= allowance.amount_;
  if (!allowance.privileged_) unprivileged_[index] -= allowance.amount_;
}

uint64_t Quotas::Available(const Caller& caller, Resource resource) const {
  const absl::MutexLock lock(&mutex_);
  return Tightest(caller, resource).left;
}

uint64_t Quotas::TotalLimit(Resource resource) const {
  const absl::MutexLock lock(&mutex_);
  return limits_.total[static_cast<size_t>(resource)];
}

uint64_t Quotas::InUse(Resource resource) const {
  const absl::MutexLock lock(&mutex_);
  return all_[static_cast<size_t>(resource)];
}

}  // namespace tracerd::inline policy
