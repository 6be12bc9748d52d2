// Applies modifiers such as ":u", and the limits of the caller's scope, to a resolved event.
#pragma once

#include "daemon/kernel/pmu/event_spec.h"
#include "daemon/kernel/pmu/pmu.h"

namespace tracerd::inline pmu {

// Applies the event's own modifier letters and then its group's, as perf does. The group's letters
// are also appended to the event's name.
void ApplyModifiers(std::string_view own, std::string_view group, bool leads_group,
                    PerfEvent& event);

// Enforces the kernel's rules for a user without CAP_PERFMON, since the kernel sees only the
// privileged daemon. `modifiers` are the letters that were applied. Named tracepoints are checked
// when they are looked up.
Status ApplyScope(const Caller& caller, const std::vector<Pmu>& pmus, std::string_view modifiers,
                  PerfEvent& event);

}  // namespace tracerd::inline pmu
