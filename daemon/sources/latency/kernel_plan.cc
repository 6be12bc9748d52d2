#include "daemon/sources/latency/kernel_plan.h"

#include <absl/container/flat_hash_set.h>

#include "bpf/call_timing.h"
#include "daemon/source/wording.h"
#include "daemon/stacks/kernel_symbols.h"

namespace tracerd::sources::latency {
namespace {

// Whether a failure to probe the match is an error. It is not if the name is a glob, or has several
// matches such as clones.
bool IsIndispensable(const FunctionName& name, const KernelFunctionMatches& matches) {
  return !IsGlob(name.function) && matches.functions.size() == 1;
}

}  // namespace

StatusOr<CallPlan> PlanKernelFunctions(const CallRequest& request) {
  ASSIGN_OR_RETURN(const std::shared_ptr<const KernelSymbols> symbols, SharedKernelSymbols());
  if (symbols->text().start == 0) {
    return Denied(
        "the kernel hides its addresses from tracerd: give it CAP_SYSLOG, and set "
        "kernel.kptr_restrict to at most 1");
  }
  CallPlan plan;
  absl::flat_hash_set<uint64_t> chosen;
  for (const FunctionName& name : request.functions) {
    const KernelFunctionMatches matches = symbols->FindFunctions(name.function, name.module);
    if (matches.functions.empty() && !matches.skipped.empty()) {
      plan.skipped = matches.skipped;
      return NotFound("{} has no entry to probe: {}", name.ToString(),
                      Printable(ListSome(plan.SkippedWithReasons(), "; ")));
    }
    if (matches.functions.empty()) {
      return NotFound(
          "the kernel has no function {}: it may be inlined, or in a module that is "
          "not loaded (a program's function is named PATH:FUNC){}",
          name.ToString(), symbols->Suggest(name.function));
    }
    plan.skipped.insert(plan.skipped.end(), matches.skipped.begin(), matches.skipped.end());
    const KernelFunctionMatches in_any_module =
        name.module.empty() ? matches : symbols->FindFunctions(name.function);
    StringMap<int> copies;
    for (const KernelSymbol& symbol : in_any_module.functions) ++copies[std::string(symbol.name)];
    for (const KernelSymbol& symbol : matches.functions) {
      if (!chosen.insert(symbol.address).second) continue;
      plan.functions.push_back({.name = std::string(symbol.name),
                                .from_glob = !IsIndispensable(name, matches),
                                .address = symbol.address,
                                .module = std::string(symbol.module),
                                .ambiguous = copies[std::string(symbol.name)] > 1});
    }
    RETURN_IF_ERROR(CheckFunctionCount(plan.functions.size(), CALL_MAX_FUNCTIONS, name));
  }
  return plan;
}

}  // namespace tracerd::sources::latency
