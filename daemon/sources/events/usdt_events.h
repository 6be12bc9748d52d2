// The events of `usdt:PATH:PROVIDER:NAME`.
#pragma once

#include "daemon/kernel/probes/uprobe_layout.h"
#include "daemon/sources/events/semaphore_hook.h"

namespace tracerd::sources::events {

// The markers of one name that have the same fields.
struct UsdtEvent {
  std::string name;
  std::vector<ProbeSite> sites;
};

struct UsdtPlan {
  // They keep the sites' fds open.
  std::vector<UserBinary> files;
  std::vector<UsdtEvent> events;
  std::vector<SemaphoreHook> hooks;
  // What was left out, each as "NAME (why)".
  std::vector<std::string> skipped;
};

// `symbolizer` must outlive the plan.
StatusOr<UsdtPlan> PlanUsdtEvents(const SourceContext& context, Symbolizer& symbolizer,
                                  const ProbeName& probe);

}  // namespace tracerd::sources::events
