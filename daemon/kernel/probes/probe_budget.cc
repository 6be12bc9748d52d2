#include "daemon/kernel/probes/probe_budget.h"

#include <algorithm>

namespace tracerd::inline probes {
namespace {

// A target that mostly sleeps is not harmed by probes that take 1% of one CPU, even if that is most
// of its CPU time.
uint64_t HarmlessNs(uint64_t elapsed_ns) { return elapsed_ns / 100; }

}  // namespace

ProbeBudget::ProbeBudget(const UprobeLayout& layout, uint32_t percent)
    : layout_(layout),
      percent_(percent),
      users_(layout.sites.size()),
      wanted_sites_(layout.sites.size(), true) {
  for (const UprobeOwner& owner : layout.owners) {
    attached_owners_.push_back(attached_owners_.size());
    for (const size_t site : owner.sites) ++users_[site];
  }
}

std::vector<size_t> ProbeBudget::Charge(const Period& period) {
  // Records of detached sites keep arriving for a while. Detaching more would not save their cost.
  uint64_t cost_ns = 0;
  for (size_t site = 0; site < period.site_ns.size(); ++site) {
    if (wanted_sites_[site]) cost_ns += period.site_ns[site];
  }
  const uint64_t allowed_ns =
      reserve_ns_ + std::max(period.cpu_ns / 100 * percent_, HarmlessNs(period.elapsed_ns));
  reserve_ns_ = std::min(kReserveNs, allowed_ns - std::min(allowed_ns, cost_ns));
  if (cost_ns <= allowed_ns) return {};
  // The probes that stay did not spend the reserve, so their next short burst is counted whole.
  reserve_ns_ = kReserveNs;

  // Without the hottest probes the target runs faster, and hits the others more often. So what
  // stays is measured against the target's own work. Half the share leaves room for error.
  const uint64_t own_work_ns = period.cpu_ns - std::min(period.cpu_ns, cost_ns);
  const uint64_t goal_ns =
      std::max(own_work_ns * percent_ / (100 - percent_), HarmlessNs(period.elapsed_ns)) / 2;
  std::vector<uint64_t> owner_ns(layout_.owners.size());
  for (const size_t owner : attached_owners_) {
    for (const size_t site : layout_.owners[owner].sites) owner_ns[owner] += period.site_ns[site];
  }
  std::ranges::stable_sort(attached_owners_, {}, [&](size_t owner) { return owner_ns[owner]; });
  std::vector<size_t> detached;
  while (cost_ns > goal_ns && !attached_owners_.empty() && owner_ns[attached_owners_.back()] != 0) {
    cost_ns -= Detach(detached.emplace_back(attached_owners_.back()), period.site_ns);
    attached_owners_.pop_back();
  }
  return detached;
}

uint64_t ProbeBudget::Detach(size_t owner, std::span<const uint64_t> site_ns) {
  uint64_t saved_ns = 0;
  for (const size_t site : layout_.owners[owner].sites) {
    if (--users_[site] != 0) continue;
    wanted_sites_[site] = false;
    saved_ns += site_ns[site];
  }
  return saved_ns;
}

}  // namespace tracerd::inline probes
