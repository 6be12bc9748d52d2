// The kernel functions that a request's names stand for.
#pragma once

#include "daemon/latency/request.h"
#include "daemon/probes/plan.h"

namespace tracerd {

StatusOr<CallPlan> PlanKernelFunctions(const CallRequest& request);

}  // namespace tracerd
