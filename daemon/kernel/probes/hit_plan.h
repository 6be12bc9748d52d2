// Tells the program of an EventFilter how to record a uprobe's hits as the kernel would.
#pragma once

#include "bpf/event_filter.h"
#include "daemon/kernel/tracefs/probe_definition.h"

namespace tracerd::inline probes {

// `format` is that of the definition that holds `site`. The caller sets `event` and `has_stack`.
StatusOr<hit_plan> PlanHit(const ProbeSite& site, const EventFormat& format);

}  // namespace tracerd::inline probes
