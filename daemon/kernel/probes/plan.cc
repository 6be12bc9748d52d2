#include "daemon/kernel/probes/plan.h"

#include <algorithm>

#include "daemon/source/wording.h"

namespace tracerd::inline probes {

uint64_t RegisterType::Narrow(uint64_t raw) const {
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
  return Unsupported("no matching function can be probed: {}",
                     Printable(ListSome(SkippedWithReasons(), "; ")));
}

std::vector<std::string> CallPlan::SkippedWithReasons() const {
  std::vector<std::string> items;
  for (const auto& [name, reason] : skipped) items.push_back(fmt::format("{} ({})", name, reason));
  return items;
}

Status CallPlan::CheckValuesAreInRegisters() const {
  const auto found =
      std::ranges::find(functions, PlannedFunction::kGoAssembly, &PlannedFunction::convention);
  if (found == functions.end()) return OkStatus();
  return Unsupported("{} is Go assembly, whose arguments and result are not in registers",
                     Printable(found->name));
}

Status CheckFunctionCount(size_t count, size_t max_count, const FunctionName& last_name) {
  if (count <= max_count) return OkStatus();
  return Exhausted(
      "too many functions: with {} there are {}, and the limit is {}; narrow the pattern",
      Printable(last_name.ToString()), count, max_count);
}

}  // namespace tracerd::inline probes
