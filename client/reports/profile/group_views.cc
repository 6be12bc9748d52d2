// Samples by image, by process and by thread.
#include <algorithm>

#include "client/reports/profile/cells.h"
#include "client/reports/profile/views.h"
#include "lib/analysis/profile_views.h"

namespace tracerd::inline reports::inline profile {
namespace {

// Returns how many rows it removed.
template <typename Row>
size_t Shorten(std::vector<Row>& rows, Cost Row::* cost, const Profile& profile,
               const ProfileSettings& settings, bool for_people) {
  const size_t all = rows.size();
  std::erase_if(rows, [&](const Row& row) {
    return profile.Share(row.*cost) < settings.Threshold(for_people);
  });
  rows.resize(std::min(rows.size(), settings.Limit(for_people)));
  return all - rows.size();
}

void WriteImages(std::span<const Profile> profiles, const ProfileSettings& settings, Format format,
                 Output& out) {
  const ResultShape shape{
      .type = "image",
      .columns = JoinColumns(
          {{"host", "event", "module", "build_id"}, CostColumns("self_"), CostColumns("total_")}),
      .table = SelfAndTotalTable({{"module", "Image"}})};
  WriteProfiles(profiles, shape, format, out, [&](const Profile& profile, ResultWriter& result) {
    std::vector<ImageCost> rows = ImageCosts(profile);
    const size_t left_out = Shorten(rows, &ImageCost::total, profile, settings, result.is_text());
    for (const ImageCost& row : rows) {
      const v1::Module& module = profile.table->module(row.module);
      const std::string& path = module.path();
      result.Put(NonEmpty(profile.host), profile.event,
                 ShownAs{path, path.empty() ? "[unknown]" : path}, HexBytes(module.build_id()));
      PutCost(result, profile, row.self);
      PutCost(result, profile, row.total);
      result.Row();
    }
    return LeftOutText(left_out);
  });
}

template <bool kThreads>
void WriteTasks(std::span<const Profile> profiles, const ProfileSettings& settings, Format format,
                Output& out) {
  using enum Style;
  const ResultShape shape{
      .type = kThreads ? "thread" : "process",
      .columns = JoinColumns(
          {{"host", "event", "pid", {"tid", kThreads, kThreads}, "comm"}, CostColumns("total_")}),
      .table = {{"total_share", "Total%", kPercent},
                {"total_weight", "Total", kRight},
                {"total_samples", "Samples", kCount},
                Optional("host", "Host"),
                {"pid", "PID", kRight},
                {"tid", kThreads ? "TID" : "", kRight},
                {"comm", "Command"}}};
  WriteProfiles(profiles, shape, format, out, [&](const Profile& profile, ResultWriter& result) {
    std::vector<TaskCost> rows = kThreads ? ThreadCosts(profile) : ProcessCosts(profile);
    const size_t left_out = Shorten(rows, &TaskCost::cost, profile, settings, result.is_text());
    const bool heading_names_host = result.is_text() && !profile.host.empty();
    for (const auto& row : rows) {
      result.Put(NonEmpty(heading_names_host ? "" : row.task.host), profile.event, row.task.pid,
                 OnlyIf{kThreads, row.task.tid}, row.task.comm);
      PutCost(result, profile, row.cost);
      result.Row();
    }
    return LeftOutText(left_out);
  });
}

}  // namespace

const ProfileView kImagesView = {WriteImages};
const ProfileView kProcessesView = {WriteTasks<false>, true};
const ProfileView kThreadsView = {WriteTasks<true>, true};

}  // namespace tracerd::inline reports::inline profile
