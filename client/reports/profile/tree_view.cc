// The call tree, from the roots or from the leaves.
#include "client/reports/profile/cells.h"
#include "client/reports/profile/views.h"
#include "lib/analysis/profile_views.h"
#include "lib/formats/text_table.h"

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

void WriteTreeText(const Profile& profile, const ProfileSettings& settings, Output& out) {
  TextTable table({{"Total%", TextTable::kRight},
                   {"Total", TextTable::kRight},
                   {"Self%", TextTable::kRight},
                   {"Self", TextTable::kRight},
                   {"Function"}});
  for (const TreeNode& node : SelectNodes(profile, settings, kTextThreshold)) {
    table.AddRow(
        {Percent(profile.Share(node.total)), profile.FormatWeight(node.total),
         Percent(profile.Share(node.self)), profile.FormatWeight(node.self),
         std::string(size_t{2} * node.depth, ' ') + FunctionLabel(*profile.table, node.function)});
  }
  table.Write(out);
  if (!settings.threshold) {
    out.Print("# without branches under {}; --threshold 0 shows all\n", Percent(kTextThreshold));
  }
}

void WriteTreeRecords(std::span<const Profile> profiles, const ProfileSettings& settings,
                      Format format, Output& out) {
  RecordWriter records = MakeRecords(out, format, "tree_node",
                                     {{"event", "id", "parent", "depth", "function", "module"},
                                      CostKeys("self_"),
                                      CostKeys("total_")});
  uint64_t id = 0;
  for (const Profile& profile : profiles) {
    std::vector<uint64_t> ancestors;
    for (const TreeNode& node : SelectNodes(profile, settings, 0)) {
      ancestors.resize(node.depth);
      records.Begin(profile.host).Text(profile.event).Number(++id);
      records.Number(ancestors.empty() ? std::nullopt : std::optional(ancestors.back()));
      records.Number(node.depth).Text(profile.table->function(node.function).name);
      records.Text(profile.table->module_of(node.function).path());
      PutCost(records, profile, node.self);
      PutCost(records, profile, node.total);
      records.End();
      ancestors.push_back(id);
    }
  }
}

}  // namespace

const ProfileView kTreeView = {WriteTreeText, WriteTreeRecords};

}  // namespace tracerd::inline reports::inline profile
