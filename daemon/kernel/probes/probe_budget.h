// Decides which probes to detach, so that they take no more than a share of the target's CPU time.
#pragma once

#include <span>

#include "daemon/kernel/probes/uprobe_layout.h"

namespace tracerd::inline probes {

class ProbeBudget {
 public:
  // Probes may run this far ahead of their share, so that a short burst of calls is counted whole.
  static constexpr uint64_t kReserveNs = 100 * kMillisecond;

  // What happened between two checks.
  struct Period {
    uint64_t elapsed_ns = 0;
    // The target's CPU time, with that of the probes.
    uint64_t cpu_ns = 0;
    // What each site's hits cost.
    std::span<const uint64_t> site_ns;
  };

  // `percent` is from 1 to 99. Keeps a reference to `layout`.
  ProbeBudget(const UprobeLayout& layout, uint32_t percent);

  // The owners to detach now, hottest first.
  std::vector<size_t> Charge(const Period& period);
  // By site: whether it is still to be planted.
  const std::vector<bool>& wanted_sites() const { return wanted_sites_; }

 private:
  // Returns the cost of the sites that no other owner needs.
  uint64_t Detach(size_t owner, std::span<const uint64_t> site_ns);

  const UprobeLayout& layout_;
  const uint32_t percent_;
  uint64_t reserve_ns_ = kReserveNs;
  std::vector<size_t> attached_owners_;
  // By site: how many attached owners need it.
  std::vector<size_t> users_;
  std::vector<bool> wanted_sites_;
};

}  // namespace tracerd::inline probes
