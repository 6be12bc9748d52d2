#include "daemon/latency/plan.h"

#include <algorithm>

#include "bpf/call_timing.h"
#include "daemon/source/wording.h"
#include "daemon/symbols/kernel_symbols.h"
#include "lib/stream/schema.h"

namespace tracerd {
namespace {

std::vector<std::string> WithReasons(const std::vector<SkippedFunction>& skipped) {
  std::vector<std::string> items;
  for (const auto& [name, reason] : skipped) items.push_back(fmt::format("{} ({})", name, reason));
  return items;
}

std::string ListSkipped(const std::vector<SkippedFunction>& skipped) {
  return Printable(ListSome(WithReasons(skipped), "; "));
}

// A name that also matches clones or copies can do without some of them.
bool IsIndispensable(const FunctionName& name, const KernelFunctionMatches& matches) {
  return !IsGlob(name.function) && matches.functions.size() == 1;
}

}  // namespace

uint64_t IntegerType::Narrow(uint64_t raw) const {
  if (size == 0 || size >= 8) return size == 0 ? 0 : raw;
  const uint32_t shift = 64 - 8 * size;
  return is_signed ? static_cast<int64_t>(raw << shift) >> shift : raw << shift >> shift;
}

void CallPlan::Refuse(size_t function, std::string reason) {
  refused_.emplace_back(function, std::move(reason));
}

Status CallPlan::Prune() {
  std::vector<std::pair<size_t, std::string>> refused = std::exchange(refused_, {});
  std::ranges::sort(refused);
  for (const auto& [index, reason] : refused) {
    const PlannedFunction& function = functions[index];
    if (!function.from_glob) {
      return Unsupported("{} cannot be probed: {}", Printable(function.name), Printable(reason));
    }
  }
  for (const auto& [index, reason] : refused) skipped.push_back({functions[index].name, reason});
  for (auto entry = refused.rbegin(); entry != refused.rend(); ++entry) {
    functions.erase(functions.begin() + entry->first);
  }
  if (!functions.empty()) return OkStatus();
  return Unsupported("no matching function can be probed: {}", ListSkipped(skipped));
}

void CallPlan::Describe(v1::Grant& grant) const {
  std::vector<std::string> names;
  for (const PlannedFunction& function : functions) names.push_back(function.name);
  SetProperty(grant.mutable_properties(), "functions", fmt::format("{}", fmt::join(names, "; ")));
  if (!skipped.empty()) {
    *grant.add_notes() = MakeNote("skipped_functions", "skipped " + ListSkipped(skipped));
    std::vector<std::string> items = WithReasons(skipped);
    items.resize(std::min<size_t>(items.size(), CALL_MOST_FUNCTIONS));
    SetProperty(grant.mutable_properties(), "skipped", fmt::format("{}", fmt::join(items, "; ")));
  }
  if (!ending_at_jumps.empty()) {
    *grant.add_notes() = MakeNote(
        "ends_at_tail_call",
        fmt::format("{} may leave by a jump through a pointer or to another file; such a call is "
                    "timed up to the jump",
                    Printable(ListSome(ending_at_jumps, ", "))));
  }
}

Status CheckFunctionCount(size_t count, const FunctionName& last_name) {
  if (count <= CALL_MOST_FUNCTIONS) return OkStatus();
  return Exhausted(
      "too many functions: with {} there are {}, and the limit is {}; narrow the pattern",
      Printable(last_name.ToString()), count, CALL_MOST_FUNCTIONS);
}

StatusOr<CallPlan> PlanKernelFunctions(const CallRequest& request) {
  ASSIGN_OR_RETURN(const std::shared_ptr<const KernelSymbols> symbols, KernelSymbols::Get());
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
      return NotFound("{} has no entry to probe: {}", name.ToString(),
                      ListSkipped(matches.skipped));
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
    RETURN_IF_ERROR(CheckFunctionCount(plan.functions.size(), name));
  }
  return plan;
}

}  // namespace tracerd
