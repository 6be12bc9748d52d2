// The kernel functions that a request's names stand for.
#pragma once

#include "daemon/kernel/probes/plan.h"
#include "daemon/sources/latency/request.h"

namespace tracerd::sources::latency {

StatusOr<CallPlan> PlanKernelFunctions(const CallRequest& request);

}  // namespace tracerd::sources::latency
