#include "daemon/kernel/probes/kprobe_plan.h"

#include <map>

#include "daemon/policy/permissions.h"
#include "daemon/stacks/kernel_symbols.h"

namespace tracerd::inline probes {

StatusOr<std::vector<PlannedKprobe>> KprobePlanner::Plan(const ProbeName& probe) {
  RETURN_IF_ERROR(RequirePermission(caller_, &Permissions::trace_kernel, "a kprobe"));
  ASSIGN_OR_RETURN(const auto symbols, SharedKernelSymbols());
  const FunctionName& target = probe.target;
  const KernelFunctionMatches matches = symbols->FindFunctions(target.function, target.module);
  for (const SkippedFunction& function : matches.skipped) {
    skipped_.push_back(fmt::format("{} ({})", function.name, function.reason));
  }
  if (matches.functions.empty()) {
    return NotFound("the kernel has no function '{}'{}", target.ToString(),
                    symbols->Suggest(target.function));
  }
  std::map<std::string, std::vector<KernelSymbol>> by_event;
  for (const KernelSymbol& symbol : matches.functions) {
    by_event[probe.EventName(symbol.name)].push_back(symbol);
  }
  if (!btf_) btf_ = KernelBtf::Load().value_or(nullptr);

  std::vector<PlannedKprobe> plans;
  for (const auto& [name, copies] : by_event) {
    std::optional<KernelSignature> signature;
    if (*btf_ != nullptr && copies.size() == 1) {
      signature = (*btf_)->FindFunction(std::string(copies[0].name), std::string(copies[0].module));
    }
    const auto fetches = PlanFetches(probe, signature ? &*signature : nullptr);
    if (!fetches.ok()) {
      if (by_event.size() == 1) return WithContext(fetches.status(), name);
      skipped_.push_back(fmt::format("{} ({})", name, MessageOf(fetches.status())));
      continue;
    }
    // The kernel refuses a name that it has twice, and takes two addresses in one event for the
    // same site, so each copy is an event of its own.
    for (const KernelSymbol& copy : copies) {
      const ProbeSite site{.symbol = std::string(copy.name),
                           .module = std::string(copy.module),
                           .address = copies.size() > 1 ? copy.address : 0,
                           .fetches = *fetches};
      plans.push_back({name, site});
    }
  }
  if (plans.empty())
    return NotFound("no match has the values asked for, such as {}", skipped_.back());
  return plans;
}

}  // namespace tracerd::inline probes
