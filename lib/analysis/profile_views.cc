#include "lib/analysis/profile_views.h"

#include <algorithm>
#include <map>

namespace tracerd::inline analysis {
namespace {

// Sums the self and total costs of keys, counting a key once in a stack that repeats it.
template <typename Key>
class CostSums {
 public:
  struct Sum {
    Key key;
    Cost self;
    Cost total;
    std::optional<uint64_t> calls;
    const Profile::Entry* last_entry = nullptr;
  };

  void Add(const Key& key, const Profile::Entry& entry, bool is_leaf) {
    Sum& sum = At(key);
    if (is_leaf) sum.self += entry.cost;
    if (std::exchange(sum.last_entry, &entry) != &entry) sum.total += entry.cost;
  }
  void AddCalls(const Key& key, uint64_t count) {
    Sum& sum = At(key);
    sum.calls = sum.calls.value_or(0) + count;
  }
  const std::vector<Sum>& all() const { return sums_; }

 private:
  Sum& At(const Key& key) {
    const auto [entry, is_new] = positions_.try_emplace(key, sums_.size());
    if (is_new) sums_.push_back({.key = key});
    return sums_[entry->second];
  }

  absl::flat_hash_map<Key, uint32_t> positions_;
  std::vector<Sum> sums_;
};

auto NameOrder(const FrameTable& table, FunctionId id) {
  return std::tie(table.function(id).name, table.module_of(id).path());
}

// Sorts by `weights`, highest first, then by `names`.
template <typename List, typename Weights, typename Names>
void SortCostliestFirst(List& list, Weights weights, Names names) {
  std::ranges::sort(list, [&](const auto& a, const auto& b) {
    return weights(a) != weights(b) ? weights(a) > weights(b) : names(a) < names(b);
  });
}

std::vector<TaskCost> SortedTasks(std::vector<TaskCost> costs) {
  std::erase_if(costs, [](const TaskCost& row) { return row.cost.samples == 0; });
  SortCostliestFirst(
      costs, [](const TaskCost& row) { return row.cost.weight; },
      [](const TaskCost& row) {
        return std::tie(row.task.host, row.task.pid, row.task.tid, row.task.comm);
      });
  return costs;
}

// In the order of the tasks' first samples.
std::vector<TaskCost> TaskCosts(const Profile& profile) {
  std::vector<TaskCost> costs;
  costs.reserve(profile.tasks.size());
  for (const Profile::Task& task : profile.tasks) costs.push_back({.task = task});
  for (const Profile::Entry& entry : profile.entries) costs[entry.task].cost += entry.cost;
  return costs;
}

}  // namespace

std::vector<FunctionCost> UnsortedFunctionCosts(const Profile& profile, Inlining inlining) {
  const FrameTable& table = *profile.table;
  // Stacks hold millions of frames, so what each of them touches is small, and in a flat list.
  std::vector<FunctionId> functions_of_frames;
  for (FrameId id = 0; inlining == Inlining::kMerge && id < table.frames(); ++id) {
    functions_of_frames.push_back(table.frame(id).function());
  }
  struct Total {
    Cost cost;
    const Profile::Entry* last_entry = nullptr;
  };
  std::vector<Total> totals(table.functions());
  std::vector<Cost> selves(table.functions());
  std::vector<FunctionId> path;
  for (const Profile::Entry& entry : profile.entries) {
    if (inlining == Inlining::kMerge) {
      const std::vector<FrameId>& frames = table.stack(entry.stack).frames;
      path.resize(frames.size());
      for (size_t i = 0; i < frames.size(); ++i) path[i] = functions_of_frames[frames[i]];
    } else {
      table.FunctionsOf(entry.stack, inlining, path);
    }
    selves[path.front()] += entry.cost;
    for (const FunctionId function : path) {
      Total& total = totals[function];
      if (std::exchange(total.last_entry, &entry) != &entry) total.cost += entry.cost;
    }
  }
  absl::flat_hash_map<FunctionId, uint64_t> calls;
  for (const Profile::CallCount& call : profile.calls) {
    calls[table.frame(call.function).function()] += call.count;
  }
  std::vector<FunctionCost> costs;
  costs.reserve(totals.size());
  for (FunctionId id = 0; id < totals.size(); ++id) {
    FunctionCost cost{id, selves[id], totals[id].cost};
    if (const auto counted = calls.find(id); counted != calls.end()) cost.calls = counted->second;
    if (totals[id].last_entry != nullptr || cost.calls) costs.push_back(cost);
  }
  return costs;
}

void SortBySelfCost(const FrameTable& table, std::vector<FunctionCost>& costs) {
  SortCostliestFirst(
      costs,
      [](const FunctionCost& row) {
        return std::tie(row.self.weight, row.total.weight, row.calls);
      },
      [&](const FunctionCost& row) { return NameOrder(table, row.function); });
}

std::vector<FunctionCost> FunctionCosts(const Profile& profile, Inlining inlining) {
  std::vector<FunctionCost> costs = UnsortedFunctionCosts(profile, inlining);
  SortBySelfCost(*profile.table, costs);
  return costs;
}

std::vector<ArcCost> ArcCosts(const Profile& profile, Inlining inlining) {
  const FrameTable& table = *profile.table;
  CostSums<std::pair<FunctionId, FunctionId>> sums;
  std::vector<FunctionId> path;
  for (const Profile::Entry& entry : profile.entries) {
    table.FunctionsOf(entry.stack, inlining, path);
    for (size_t i = 1; i < path.size(); ++i) sums.Add({path[i], path[i - 1]}, entry, i == 1);
  }
  for (const Profile::CallCount& call : profile.calls) {
    const FrameTable::Frame& site = table.frame(call.caller);
    const FunctionId caller =
        inlining == Inlining::kShow ? site.locations.front().function : site.function();
    sums.AddCalls({caller, table.frame(call.function).function()}, call.count);
  }
  std::vector<ArcCost> arcs;
  for (const auto& sum : sums.all()) {
    arcs.push_back({sum.key.first, sum.key.second, sum.self, sum.total, sum.calls});
  }
  SortCostliestFirst(
      arcs, [](const ArcCost& arc) { return std::tie(arc.total.weight, arc.calls); },
      [&](const ArcCost& arc) {
        return std::tuple_cat(NameOrder(table, arc.caller), NameOrder(table, arc.callee));
      });
  return arcs;
}

std::vector<TreeNode> CallTree(const Profile& profile, Inlining inlining, bool inverted,
                               double threshold) {
  const FrameTable& table = *profile.table;
  // Node 0 is the parent of the roots.
  std::vector<TreeNode> nodes(1);
  std::vector<uint32_t> parents(1);
  absl::flat_hash_map<std::pair<uint32_t, FunctionId>, uint32_t> child_ids;
  std::vector<FunctionId> path;
  for (const Profile::Entry& entry : profile.entries) {
    table.FunctionsOf(entry.stack, inlining, path);
    if (!inverted) std::ranges::reverse(path);
    const size_t leaf_depth = inverted ? 0 : path.size() - 1;
    uint32_t node = 0;
    for (uint32_t depth = 0; depth < path.size(); ++depth) {
      const auto [child, is_new] = child_ids.try_emplace({node, path[depth]}, nodes.size());
      if (is_new) {
        nodes.push_back({.function = path[depth], .depth = depth});
        parents.push_back(node);
      }
      node = child->second;
      nodes[node].total += entry.cost;
      if (depth == leaf_depth) nodes[node].self += entry.cost;
    }
  }

  absl::flat_hash_map<uint32_t, std::vector<uint32_t>> children;
  for (uint32_t node = 1; node < nodes.size(); ++node) {
    if (profile.Share(nodes[node].total) >= threshold) children[parents[node]].push_back(node);
  }
  std::vector<TreeNode> tree;
  for (std::vector<uint32_t> pending = {0}; !pending.empty();) {
    const uint32_t node = pending.back();
    pending.pop_back();
    if (node != 0) tree.push_back(nodes[node]);
    const auto found = children.find(node);
    if (found == children.end()) continue;
    SortCostliestFirst(
        found->second, [&](uint32_t child) { return nodes[child].total.weight; },
        [&](uint32_t child) { return NameOrder(table, nodes[child].function); });
    pending.insert(pending.end(), found->second.rbegin(), found->second.rend());
  }
  return tree;
}

std::vector<ImageCost> ImageCosts(const Profile& profile) {
  const FrameTable& table = *profile.table;
  StringMap<ModuleId> first_by_path;
  std::vector<ModuleId> images;
  for (ModuleId id = 0; id < table.modules(); ++id) {
    images.push_back(first_by_path.try_emplace(table.module(id).path(), id).first->second);
  }
  CostSums<ModuleId> sums;
  for (const Profile::Entry& entry : profile.entries) {
    bool is_leaf = true;
    for (const FrameId frame : table.stack(entry.stack).frames) {
      if (frame == FrameTable::kTruncatedFrame) continue;
      sums.Add(images[table.frame(frame).module], entry, std::exchange(is_leaf, false));
    }
  }
  std::vector<ImageCost> costs;
  for (const auto& sum : sums.all()) costs.push_back({sum.key, sum.self, sum.total});
  SortCostliestFirst(
      costs, [](const ImageCost& row) { return std::tie(row.self.weight, row.total.weight); },
      [&](const ImageCost& row) { return std::tie(table.module(row.module).path()); });
  return costs;
}

std::vector<TaskCost> ThreadCosts(const Profile& profile) {
  return SortedTasks(TaskCosts(profile));
}

std::vector<TaskCost> ProcessCosts(const Profile& profile) {
  std::map<std::tuple<std::string, uint32_t, std::string>, TaskCost> processes;
  for (const TaskCost& thread : TaskCosts(profile)) {
    // Interrupts and the tasks outside a pid namespace share the id 0, and only their names differ.
    const std::string name = thread.task.pid == 0 ? thread.task.comm : "";
    const auto [entry, is_new] = processes.try_emplace({thread.task.host, thread.task.pid, name});
    TaskCost& process = entry->second;
    if (is_new || thread.task.tid == thread.task.pid) process.task = thread.task;
    process.cost += thread.cost;
  }
  std::vector<TaskCost> costs;
  for (auto& [key, process] : processes) costs.push_back(std::move(process));
  return SortedTasks(std::move(costs));
}

}  // namespace tracerd::inline analysis
