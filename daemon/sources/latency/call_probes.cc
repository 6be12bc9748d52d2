#include "daemon/sources/latency/call_probes.h"

namespace tracerd::sources::latency {
namespace {

// By address, which tells apart the functions that share a name. Refusals are noted in the plan.
StatusOr<ProbeDefinition> DefineInKernel(CallPlan& plan, ProbeDefinition::When when,
                                         const SiteFetches& fetches) {
  std::vector<ProbeSite> sites;
  for (size_t i = 0; i < plan.functions.size(); ++i) {
    const auto index = when == ProbeDefinition::kOnHit ? std::optional(i) : std::nullopt;
    sites.push_back({.address = plan.functions[i].address, .fetches = fetches(index)});
    // trace_kprobe_has_same_kprobe() ignores addresses, so sites must differ in a fetch.
    sites.back().fetches.push_back({.name = "site",
                                    .base = ProbeFetch::kConstant,
                                    .number = static_cast<int64_t>(i),
                                    .type = "u16"});
  }
  std::vector<Status> errors;
  StatusOr<ProbeDefinition> probe = ProbeDefinition::Define(sites, when, &errors);
  for (size_t i = 0; i < errors.size(); ++i) {
    if (errors[i].ok()) continue;
    plan.Refuse(i, ErrnoOf(errors[i]) == EINVAL
                       ? "it is notrace, init code, or on the kprobe blacklist"
                       : MessageOf(errors[i]));
  }
  RETURN_IF_ERROR(plan.Prune());
  return probe;
}

}  // namespace

uint64_t CountMissedCalls(const CallProbes& probes) {
  // A return probe misses whatever its entry probe does, and more when it runs out of slots.
  const std::vector<const ProbeDefinition*> all = probes.All();
  return all.empty() ? 0 : CountMissedHits({all.front()});
}

std::vector<const ProbeDefinition*> CallProbes::All() const {
  // Returns come first, so that no call is entered before its return can be seen.
  std::vector<const ProbeDefinition*> all;
  if (returns) all.push_back(&*returns);
  if (entries) all.push_back(&*entries);
  return all;
}

StatusOr<CallProbes> DefineKernelProbes(CallPlan& plan, bool with_returns,
                                        const SiteFetches& fetches) {
  // Entries record their functions' indexes, so a refusal there means starting again.
  while (true) {
    CallProbes probes;
    if (with_returns) {
      ASSIGN_OR_RETURN(probes.returns, DefineInKernel(plan, ProbeDefinition::kOnReturn, fetches));
    }
    const size_t functions = plan.functions.size();
    ASSIGN_OR_RETURN(probes.entries, DefineInKernel(plan, ProbeDefinition::kOnHit, fetches));
    if (plan.functions.size() == functions) return probes;
  }
}

}  // namespace tracerd::sources::latency
