// Samples by image, by process and by thread.
#include <algorithm>

#include "client/reports/profile/cells.h"
#include "client/reports/profile/views.h"
#include "lib/analysis/profile_views.h"
#include "lib/base/units.h"
#include "lib/formats/text_table.h"

namespace tracerd::inline reports::inline profile {
namespace {

constexpr auto kRight = TextTable::kRight;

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

void WriteImagesText(const Profile& profile, const ProfileSettings& settings, Output& out) {
  std::vector<ImageCost> rows = ImageCosts(profile);
  const size_t left_out = Shorten(rows, &ImageCost::total, profile, settings, true);
  TextTable table({{"Self%", kRight},
                   {"Self", kRight},
                   {"Total%", kRight},
                   {"Total", kRight},
                   {"Samples", kRight},
                   {"Image"}});
  for (const ImageCost& row : rows) {
    const std::string& path = profile.table->module(row.module).path();
    table.AddRow({Percent(profile.Share(row.self)), profile.FormatWeight(row.self),
                  Percent(profile.Share(row.total)), profile.FormatWeight(row.total),
                  FormatCount(row.self.samples), path.empty() ? "[unknown]" : path});
  }
  table.Write(out);
  WriteLeftOut(left_out, out);
}

void WriteImagesRecords(std::span<const Profile> profiles, const ProfileSettings& settings,
                        Format format, Output& out) {
  RecordWriter records =
      MakeRecords(out, format, "image",
                  {{"event", "module", "build_id"}, CostKeys("self_"), CostKeys("total_")});
  for (const Profile& profile : profiles) {
    std::vector<ImageCost> rows = ImageCosts(profile);
    Shorten(rows, &ImageCost::total, profile, settings, false);
    for (const ImageCost& row : rows) {
      const v1::Module& module = profile.table->module(row.module);
      records.Begin(profile.host).Text(profile.event);
      records.Text(module.path()).Text(HexBytes(module.build_id()));
      PutCost(records, profile, row.self);
      PutCost(records, profile, row.total);
      records.End();
    }
  }
}

template <bool kThreads>
void WriteTasksText(const Profile& profile, const ProfileSettings& settings, Output& out) {
  std::vector<TaskCost> rows = kThreads ? ThreadCosts(profile) : ProcessCosts(profile);
  const size_t left_out = Shorten(rows, &TaskCost::cost, profile, settings, true);
  const bool with_hosts = profile.host.empty() && !rows.empty() && !rows[0].task.host.empty();
  std::vector<TextTable::Column> columns = {
      {"Total%", kRight}, {"Total", kRight}, {"Samples", kRight}};
  if (with_hosts) columns.push_back({"Host"});
  columns.push_back({"PID", kRight});
  if (kThreads) columns.push_back({"TID", kRight});
  columns.push_back({"Command"});
  TextTable table(std::move(columns));
  for (const TaskCost& row : rows) {
    std::vector<std::string> cells = {Percent(profile.Share(row.cost)),
                                      profile.FormatWeight(row.cost),
                                      FormatCount(row.cost.samples)};
    if (with_hosts) cells.push_back(row.task.host);
    cells.push_back(std::to_string(row.task.pid));
    if (kThreads) cells.push_back(std::to_string(row.task.tid));
    cells.push_back(row.task.comm);
    table.AddRow(std::move(cells));
  }
  table.Write(out);
  WriteLeftOut(left_out, out);
}

template <bool kThreads>
void WriteTasksRecords(std::span<const Profile> profiles, const ProfileSettings& settings,
                       Format format, Output& out) {
  std::vector<std::string> keys = {"event", "pid"};
  if (kThreads) keys.emplace_back("tid");
  keys.emplace_back("comm");
  RecordWriter records =
      MakeRecords(out, format, kThreads ? "thread" : "process", {keys, CostKeys("total_")});
  for (const Profile& profile : profiles) {
    std::vector<TaskCost> rows = kThreads ? ThreadCosts(profile) : ProcessCosts(profile);
    Shorten(rows, &TaskCost::cost, profile, settings, false);
    for (const TaskCost& row : rows) {
      records.Begin(row.task.host).Text(profile.event).Number(row.task.pid);
      if (kThreads) records.Number(row.task.tid);
      PutCost(records.Text(row.task.comm), profile, row.cost);
      records.End();
    }
  }
}

}  // namespace

const ProfileView kImagesView = {WriteImagesText, WriteImagesRecords};
const ProfileView kProcessesView = {WriteTasksText<false>, WriteTasksRecords<false>, true};
const ProfileView kThreadsView = {WriteTasksText<true>, WriteTasksRecords<true>, true};

}  // namespace tracerd::inline reports::inline profile
