// Samples by the keys of --by: user, unit, container and so on.
#include <algorithm>
#include <map>

#include "client/reports/profile/cells.h"
#include "client/reports/profile/views.h"
#include "client/reports/task_split.h"

namespace tracerd::inline reports::inline profile {
namespace {

void WriteGroups(std::span<const Profile> profiles, const ProfileSettings& settings, Format format,
                 Output& out) {
  const TaskGrouper& grouper = settings.fold.grouper;
  ResultShape shape{
      .type = "group",
      .columns = JoinColumns({{"host", "event"}, GroupColumns(grouper), CostColumns("total_")}),
      .table = {{"total_share", "Total%", Style::kPercent},
                {"total_weight", "Total", Style::kRight},
                {"total_samples", "Samples", Style::kCount}}};
  for (std::string title : grouper.keys()) {
    const std::string key = "by_" + title;
    title[0] = static_cast<char>(std::toupper(title[0]));
    shape.table.push_back({key, title});
  }
  WriteProfiles(profiles, shape, format, out, [&](const Profile& profile, ResultWriter& result) {
    std::map<TaskGroup, Cost> costs;
    for (const Profile::Entry& entry : profile.entries)
      costs[profile.tasks[entry.task].group] += entry.cost;
    std::vector<std::pair<TaskGroup, Cost>> rows(costs.begin(), costs.end());
    std::ranges::stable_sort(rows, std::greater(),
                             [](const auto& row) { return row.second.weight; });
    size_t shown = 0;
    for (const auto& [group, cost] : rows) {
      if (shown == settings.Limit(result.is_text()) ||
          profile.Share(cost) < settings.Threshold(result.is_text())) {
        break;
      }
      ++shown;
      result.Put(NonEmpty(profile.host), profile.event);
      PutGroup(grouper, group, result);
      PutCost(result, profile, cost);
      result.Row();
    }
    return LeftOutText(rows.size() - shown) + "# --view flat shows the functions of each\n";
  });
}

}  // namespace

const ProfileView kTaskGroupsView = {WriteGroups};

}  // namespace tracerd::inline reports::inline profile
