// What one hit of a uprobe costs on this host. It differs tenfold between CPUs and hypervisors, so
// the daemon measures it, by probing two functions of its own.
#pragma once

#include <optional>

#include "daemon/kernel/tracefs/probe_definition.h"
#include "lib/base/fd.h"

namespace tracerd::inline probes {

class TrapCost {
 public:
  // Takes a few milliseconds, unless a recent measurement can be used.
  static StatusOr<TrapCost> Measure();

  // For a site whose instruction the kernel emulates, or else single-steps.
  uint64_t ns(bool emulated) const { return emulated ? emulated_ns_ : stepped_ns_; }

 private:
  Status ProbeOwnCode();

  uint64_t emulated_ns_ = 0;
  uint64_t stepped_ns_ = 0;
  // Closing these takes some 50 ms, so they stay until the session is released.
  std::optional<ProbeDefinition> probe_;
  Fd event_;
};

}  // namespace tracerd::inline probes
