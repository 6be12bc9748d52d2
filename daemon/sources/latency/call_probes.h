// Defines the kprobes of a plan in tracefs: one event for all entries, and one for all returns.
#pragma once

#include <functional>
#include <optional>

#include "daemon/kernel/probes/plan.h"
#include "daemon/kernel/tracefs/probe_definition.h"

namespace tracerd::sources::latency {

// What to record at a function's entry, given its index. A return probe has no index.
using SiteFetches = std::function<std::vector<ProbeFetch>(std::optional<size_t> index)>;

struct CallProbes {
  std::vector<const ProbeDefinition*> All() const;

  std::optional<ProbeDefinition> entries;
  std::optional<ProbeDefinition> returns;
};

// Calls whose kprobes the kernel could not run.
uint64_t CountMissedCalls(const CallProbes& probes);

// Removes from the plan the functions that the kernel refuses to probe.
StatusOr<CallProbes> DefineKernelProbes(CallPlan& plan, bool with_returns,
                                        const SiteFetches& fetches);

}  // namespace tracerd::sources::latency
