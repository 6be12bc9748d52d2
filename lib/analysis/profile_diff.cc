#include "lib/analysis/profile_diff.h"

#include <algorithm>
#include <cmath>

#include "lib/binary/demangle.h"
#include "lib/stream/frame_names.h"
#include "lib/stream/wait_rows.h"

namespace tracerd::inline analysis {
namespace {

class Comparison {
 public:
  void Add(const Profile& profile, const Profile& other, Inlining inlining,
           FunctionChange::Side FunctionChange::* side) {
    const FrameTable& table = *profile.table;
    const DistinctNames names(table, *other.table);
    constexpr size_t kNotYet = SIZE_MAX;
    std::vector<size_t> row_of(table.functions(), kNotYet);
    std::vector<const Profile::Entry*> last_entry;
    std::vector<FunctionId> path;
    for (const Profile::Entry& entry : profile.entries) {
      table.FunctionsOf(entry.stack, inlining, path);
      for (const FunctionId function : path) {
        size_t& row = row_of[function];
        if (row == kNotYet) {
          row = RowNamed(ComparableName(table, function, *other.table, names));
          rows_[row].module = table.module_of(function).path();
          last_entry.resize(rows_.size());
        }
        if (std::exchange(last_entry[row], &entry) != &entry)
          (rows_[row].*side).total += entry.cost;
      }
      (rows_[row_of[path.front()]].*side).self += entry.cost;
    }
  }

  std::vector<FunctionChange> Take() { return std::move(rows_); }

 private:
  size_t RowNamed(const std::string& name) {
    const auto [entry, is_new] = positions_.try_emplace(name, rows_.size());
    if (is_new) rows_.push_back({.name = name});
    return entry->second;
  }

  StringMap<size_t> positions_;
  std::vector<FunctionChange> rows_;
};

}  // namespace

std::string ComparableName(const FrameTable& table, FunctionId id, const FrameTable& other,
                           const DistinctNames& names) {
  const FrameTable::Function& function = table.function(id);
  const v1::Module& module = table.module_of(id);
  if (module.kind() == v1::Module::MANAGED) return names.Of(table, id);
  if (function.named) return std::string(WithoutCloneSuffix(function.name));
  if (module.kind() == v1::Module::JIT) return "[JIT code]";
  if (function.name.starts_with('[') && function.name.ends_with(']')) return function.name;
  for (ModuleId known = 0; known < other.modules() && !module.build_id().empty(); ++known) {
    if (other.module(known).build_id() == module.build_id() &&
        ModuleName(other.module(known)) == ModuleName(module)) {
      return function.name;
    }
  }
  return fmt::format("[unnamed in {}]", ModuleName(module));
}

bool AmountsCompare(const Profile& before, const Profile& after) {
  if ((before.event == kWallEvent) != (after.event == kWallEvent)) return false;
  if (before.off_cpu != after.off_cpu || before.has_time() != after.has_time()) return false;
  return before.has_time() || before.event == after.event;
}

uint64_t AmountOf(const Profile& profile, const Cost& cost) {
  return profile.TimeNs(cost).value_or(cost.weight);
}

std::vector<FunctionChange> CompareFunctions(const Profile& before, const Profile& after,
                                             Inlining inlining, bool by_total) {
  Comparison comparison;
  comparison.Add(before, after, inlining, &FunctionChange::before);
  comparison.Add(after, before, inlining, &FunctionChange::after);

  const bool by_amount = AmountsCompare(before, after);
  const auto size = [&](const Profile& profile, const Cost& cost) {
    return by_amount ? static_cast<double>(AmountOf(profile, cost)) : profile.Share(cost);
  };
  std::vector<std::pair<std::pair<double, double>, FunctionChange>> ranked;
  for (FunctionChange& row : comparison.Take()) {
    const double self = std::abs(size(after, row.after.self) - size(before, row.before.self));
    const double total = std::abs(size(after, row.after.total) - size(before, row.before.total));
    ranked.emplace_back(by_total ? std::pair(total, self) : std::pair(self, total), std::move(row));
  }
  std::ranges::sort(ranked, [](const auto& a, const auto& b) {
    return a.first != b.first ? a.first > b.first : a.second.name < b.second.name;
  });
  std::vector<FunctionChange> rows;
  for (auto& [change, row] : ranked) rows.push_back(std::move(row));
  return rows;
}

}  // namespace tracerd::inline analysis
