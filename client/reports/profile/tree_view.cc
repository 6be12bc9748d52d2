// The call tree, from the roots or from the leaves.
#include "client/reports/profile/cells.h"
#include "client/reports/profile/views.h"
#include "lib/analysis/profile_views.h"

namespace tracerd::inline reports::inline profile {
namespace {

// A tree has far more nodes than a profile has functions.
constexpr double kTextThreshold = 0.005;

std::vector<TreeNode> SelectNodes(const Profile& profile, const ProfileSettings& settings,
                                  double default_threshold) {
  std::vector<TreeNode> nodes =
      CallTree(profile, settings.inlining.value_or(Inlining::kShow), settings.invert,
               settings.threshold.value_or(default_threshold));
  nodes.resize(std::min(nodes.size(), settings.Limit(false)));
  return nodes;
}

void WriteTree(std::span<const Profile> profiles, const ProfileSettings& settings, Format format,
               Output& out) {
  using enum Style;
  const ResultShape shape{
      .type = "tree_node",
      .columns = JoinColumns({{"host", "event", "id", "parent", "depth", "function", "module"},
                              CostColumns("self_"),
                              CostColumns("total_")}),
      .table = {{"total_share", "Total%", kPercent},
                {"total_weight", "Total", kRight},
                {"self_share", "Self%", kPercent},
                {"self_weight", "Self", kRight},
                {"function", "Function"}}};
  uint64_t id = 0;
  WriteProfiles(profiles, shape, format, out, [&](const Profile& profile, ResultWriter& result) {
    const FrameTable& table = *profile.table;
    const DistinctNames names(table);
    std::vector<uint64_t> ancestors;
    for (const TreeNode& node :
         SelectNodes(profile, settings, result.is_text() ? kTextThreshold : 0)) {
      ancestors.resize(node.depth);
      const std::string label =
          std::string(size_t{2} * node.depth, ' ') + FunctionLabel(table, node.function, names);
      result.Put(NonEmpty(profile.host), profile.event, ++id,
                 ancestors.empty() ? std::nullopt : std::optional(ancestors.back()), node.depth,
                 ShownAs{table.function(node.function).name, label},
                 table.module_of(node.function).path());
      PutCost(result, profile, node.self);
      PutCost(result, profile, node.total);
      result.Row();
      ancestors.push_back(id);
    }
    if (settings.threshold) return std::string();
    return fmt::format("# without branches under {}; --threshold 0 shows all\n",
                       Percent(kTextThreshold));
  });
}

}  // namespace

const ProfileView kTreeView = {WriteTree};

}  // namespace tracerd::inline reports::inline profile
