// What the reports show of a profile. Each list comes costliest first, with ties broken by name.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lib/analysis/profile.h"

namespace tracerd::inline analysis {

struct FunctionCost {
  FunctionId function = 0;
  // Samples in its own code, and samples with it anywhere on the stack: once each, if it recurses.
  Cost self;
  Cost total;
  // Unset if its calls were not counted.
  std::optional<uint64_t> calls;
};
// By self cost.
std::vector<FunctionCost> FunctionCosts(const Profile& profile, Inlining inlining);
// The same in two steps, for a caller that drops most functions: sorting them all is slow.
std::vector<FunctionCost> UnsortedFunctionCosts(const Profile& profile, Inlining inlining);
void SortBySelfCost(const FrameTable& table, std::vector<FunctionCost>& costs);

struct ArcCost {
  FunctionId caller = 0;
  FunctionId callee = 0;
  // The callee's costs while `caller` had called it: measured, where gprof assumes that all of a
  // function's calls cost the same.
  Cost self;
  Cost total;
  std::optional<uint64_t> calls;
};
// By total cost.
std::vector<ArcCost> ArcCosts(const Profile& profile, Inlining inlining);

struct TreeNode {
  FunctionId function = 0;
  uint32_t depth = 0;
  Cost self;
  Cost total;
};
// Depth first, without the nodes whose share is under `threshold`. An inverted tree has the
// leaves for its roots, and callers for children.
std::vector<TreeNode> CallTree(const Profile& profile, Inlining inlining, bool inverted,
                               double threshold);

struct ImageCost {
  ModuleId module = 0;
  Cost self;
  Cost total;
};
// By self cost, one for each path.
std::vector<ImageCost> ImageCosts(const Profile& profile);

struct TaskCost {
  Profile::Task task;
  Cost cost;
};
// These need a fold that kept threads apart. A thread has a row for each name that it went by.
std::vector<TaskCost> ThreadCosts(const Profile& profile);
// A process has the last name of its main thread, or of another if that was never sampled.
std::vector<TaskCost> ProcessCosts(const Profile& profile);

}  // namespace tracerd::inline analysis
