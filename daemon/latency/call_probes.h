// Defines a plan's probes in tracefs, many sites to an event: each event costs an fd for every
// thread and CPU, and some 50 ms to close.
#pragma once

#include <linux/perf_event.h>

#include <functional>
#include <optional>

#include "daemon/ftrace/probe_definition.h"
#include "daemon/latency/plan.h"

namespace tracerd {

// Where kKeepsInheritedUprobes is refused, scope `host` plants the breakpoints in every process.
v1::Note HostWideUprobesNote();

// What to record at one site, given its index in plan.sites, or in the kernel its function's.
// A return probe has no index.
using SiteFetches = std::function<std::vector<ProbeFetch>(std::optional<size_t> index)>;

struct CallProbes {
  std::vector<const ProbeDefinition*> All() const;

  std::vector<ProbeDefinition> hits;
  std::optional<ProbeDefinition> returns;
};

// Calls whose kprobes the kernel could not run.
uint64_t CountMissedCalls(const CallProbes& probes);

// Removes from the plan the functions that the kernel refuses to probe.
StatusOr<CallProbes> DefineKernelProbes(CallPlan& plan, bool with_returns,
                                        const SiteFetches& fetches);

// Site i goes in event hits[event_of[i]]. The numbers start at 0 and leave no gap.
StatusOr<CallProbes> DefineUserProbes(const CallPlan& plan, const std::vector<size_t>& event_of,
                                      bool with_returns, const SiteFetches& fetches);

}  // namespace tracerd
