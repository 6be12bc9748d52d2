// What narrows an event once its name is resolved: its modifiers, and the caller's scope.
#pragma once

#include "daemon/kernel/pmu/event_spec.h"
#include "daemon/kernel/pmu/pmu.h"

namespace tracerd::inline pmu {

// As perf applies them: the event's own letters, then its group's, which also join its name.
void ApplyModifiers(std::string_view own, std::string_view group, bool leads_group,
                    PerfEvent& event);

// The kernel's rules for a user without CAP_PERFMON, which it does not apply to the daemon.
// `modifiers` are the letters that were applied. Tracepoints by name are checked by their lookup.
Status ApplyScope(const Caller& caller, const std::vector<Pmu>& pmus, std::string_view modifiers,
                  PerfEvent& event);

}  // namespace tracerd::inline pmu
