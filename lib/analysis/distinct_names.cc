#include "lib/analysis/distinct_names.h"

#include <algorithm>

namespace tracerd::inline analysis {
namespace {

bool IsManaged(const FrameTable& table, FunctionId id) {
  return table.module_of(id).kind() == v1::Module::MANAGED;
}

std::string_view LastParts(std::string_view path, size_t parts) {
  for (size_t at = path.size(); at-- > 0;) {
    if (path[at] == '/' && --parts == 0) return path.substr(at + 1);
  }
  return path;
}

// Sorted by their ends, the paths that are most alike are neighbours.
size_t PartsToTellApart(std::vector<std::string> reversed_paths) {
  std::ranges::sort(reversed_paths);
  size_t parts = 0;
  for (size_t i = 1; i < reversed_paths.size(); ++i) {
    const std::string& path = reversed_paths[i];
    const auto shared_end = std::ranges::mismatch(path, reversed_paths[i - 1]).in1;
    parts = std::max<size_t>(parts, std::count(path.begin(), shared_end, '/') + 1);
  }
  return parts;
}

}  // namespace

DistinctNames::DistinctNames(const FrameTable& one, const FrameTable& other) {
  for (const FrameTable* table : {&one, &other}) AddTable(*table, /*against_native=*/true);
}

void DistinctNames::AddTable(const FrameTable& table, bool against_native) {
  StringMap<std::vector<std::string>> reversed_paths;
  for (FunctionId id = 0; id < table.functions(); ++id) {
    const std::string& name = table.function(id).name;
    const std::string& path = table.module_of(id).path();
    if (IsManaged(table, id)) {
      reversed_paths[name].emplace_back(path.rbegin(), path.rend());
    } else if (against_native) {
      parts_.try_emplace(name, 1);
    }
  }
  for (auto& [name, paths] : reversed_paths) {
    if (paths.size() > 1) parts_[name] = std::max(parts_[name], PartsToTellApart(std::move(paths)));
  }
}

std::string DistinctNames::Of(const FrameTable& table, FunctionId function) const {
  const std::string& name = table.function(function).name;
  const std::string& path = table.module_of(function).path();
  const auto parts = IsManaged(table, function) && !path.empty() ? parts_.find(name) : parts_.end();
  return parts == parts_.end() ? name
                               : fmt::format("{} ({})", name, LastParts(path, parts->second));
}

}  // namespace tracerd::inline analysis
