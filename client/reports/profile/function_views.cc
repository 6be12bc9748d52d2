// The flat profile and the call graph, after gprof's.
#include <algorithm>
#include <map>

#include "client/reports/profile/cells.h"
#include "client/reports/profile/views.h"
#include "lib/analysis/profile_views.h"
#include "lib/base/units.h"
#include "lib/formats/text_table.h"
#include "lib/stream/frame_names.h"

namespace tracerd::inline reports::inline profile {
namespace {

constexpr auto kRight = TextTable::kRight;
constexpr double kCallerThreshold = 0.01;

// Calls are made to real functions, so tables count inlined code as theirs unless asked not to.
Inlining InliningOf(const ProfileSettings& settings) {
  return settings.inlining.value_or(Inlining::kMerge);
}

struct Selection {
  std::vector<FunctionCost> rows;
  size_t left_out = 0;
};

Selection SelectFunctions(const Profile& profile, const ProfileSettings& settings,
                          std::string_view sort, bool for_people) {
  std::vector<FunctionCost> rows = FunctionCosts(profile, InliningOf(settings));
  std::erase_if(rows, [&](const FunctionCost& row) {
    return !settings.fold.filter.AcceptsImage(profile.table->module_of(row.function));
  });
  if (sort != "self") {
    std::multimap<uint64_t, FunctionCost, std::greater<>> sorted;
    for (const FunctionCost& row : rows) {
      sorted.emplace(sort == "total" ? row.total.weight : row.calls.value_or(0), row);
    }
    rows.clear();
    for (const auto& [key, row] : sorted) rows.push_back(row);
  }
  const size_t all = rows.size();
  // As in gprof, a function whose calls were counted is shown even if no sample met it.
  std::erase_if(rows, [&](const FunctionCost& row) {
    if (row.calls && !settings.threshold) return false;
    // Every stray sample brings a dozen callers, which would crowd out what matters.
    const bool only_calls_others = profile.Share(row.self) < settings.Threshold(for_people);
    const double threshold = only_calls_others && for_people
                                 ? settings.threshold.value_or(kCallerThreshold)
                                 : settings.Threshold(for_people);
    return profile.Share(row.total) < threshold;
  });
  const size_t limit = settings.Limit(for_people && profile.calls.empty());
  rows.resize(std::min(rows.size(), limit));
  const size_t left_out = all - rows.size();
  return {std::move(rows), left_out};
}

void WriteFlatText(const Profile& profile, const ProfileSettings& settings, Output& out) {
  const bool has_calls = !profile.calls.empty();
  std::vector<TextTable::Column> columns = {{"Self%", kRight},
                                            {"Self", kRight},
                                            {"Total%", kRight},
                                            {"Total", kRight},
                                            {"Samples", kRight}};
  if (has_calls) {
    columns.insert(columns.end(),
                   {{"Calls", kRight}, {"Self/call", kRight}, {"Total/call", kRight}});
  }
  columns.insert(columns.end(), {{"Image"}, {"Function"}});
  TextTable table(std::move(columns));

  const Selection selection = SelectFunctions(profile, settings, settings.sort, true);
  for (const FunctionCost& row : selection.rows) {
    std::vector<std::string> cells = {
        Percent(profile.Share(row.self)), profile.FormatWeight(row.self),
        Percent(profile.Share(row.total)), profile.FormatWeight(row.total),
        FormatCount(row.self.samples)};
    if (has_calls) {
      cells.push_back(CallsCell(profile, row.calls));
      cells.push_back(PerCallCell(profile, row.self, row.calls));
      cells.push_back(PerCallCell(profile, row.total, row.calls));
    }
    cells.emplace_back(ModuleName(profile.table->module_of(row.function)));
    cells.push_back(FunctionLabel(*profile.table, row.function));
    table.AddRow(std::move(cells));
  }
  table.Write(out);
  WriteLeftOut(selection.left_out, out);
}

void WriteFlatRecords(std::span<const Profile> profiles, const ProfileSettings& settings,
                      Format format, Output& out) {
  RecordWriter records = MakeRecords(out, format, "function",
                                     {{"event", "function", "module", "inlined"},
                                      CostKeys("self_"),
                                      CostKeys("total_"),
                                      {"calls", "self_ns_per_call", "total_ns_per_call"}});
  for (const Profile& profile : profiles) {
    const Selection selection = SelectFunctions(profile, settings, settings.sort, false);
    for (const FunctionCost& row : selection.rows) {
      const FrameTable::Function& function = profile.table->function(row.function);
      records.Begin(profile.host).Text(profile.event).Text(function.name);
      records.Text(profile.table->module(function.module).path()).Bool(function.only_inlined);
      PutCost(records, profile, row.self);
      PutCost(records, profile, row.total);
      records.Number(row.calls).Number(NsPerCall(profile, row.self, row.calls));
      records.Number(NsPerCall(profile, row.total, row.calls)).End();
    }
  }
}

std::vector<ArcCost> SelectArcs(const Profile& profile, const ProfileSettings& settings,
                                bool for_people) {
  std::vector<ArcCost> arcs = ArcCosts(profile, InliningOf(settings));
  std::erase_if(arcs, [&](const ArcCost& arc) {
    if (arc.calls && !settings.threshold) return false;
    return profile.Share(arc.total) < settings.Threshold(for_people);
  });
  return arcs;
}

// An entry for each function: its callers above it, and its callees below.
class CallGraphText {
 public:
  CallGraphText(const Profile& profile, const ProfileSettings& settings)
      : profile_(profile),
        selection_(SelectFunctions(profile, settings, "total", true)),
        arcs_(SelectArcs(profile, settings, true)) {
    for (const FunctionCost& row : selection_.rows) indexes_.emplace(row.function, indexes_.size());
    for (const ArcCost& arc : arcs_) {
      callers_[arc.callee].push_back(&arc);
      callees_[arc.caller].push_back(&arc);
    }
  }

  void Write(Output& out) {
    std::vector<TextTable::Column> columns = {
        {"Index"}, {"Total%", kRight}, {"Total", kRight}, {"Self", kRight}, {"Children", kRight}};
    if (has_calls()) columns.insert(columns.end(), {{"Calls", kRight}, {"Total/call", kRight}});
    columns.push_back({"Function"});
    const size_t width = columns.size();
    TextTable table(std::move(columns));
    for (const FunctionCost& row : selection_.rows) {
      if (!table.empty()) table.AddRow(std::vector<std::string>(width));
      // The costliest caller is next to the function, as the costliest callee is.
      const std::vector<const ArcCost*>& callers = callers_[row.function];
      for (auto arc = callers.rbegin(); arc != callers.rend(); ++arc) {
        table.AddRow(Cells("", **arc, "    " + Label((*arc)->caller)));
      }
      table.AddRow(Cells(Index(row.function), row, Label(row.function)));
      for (const ArcCost* arc : callees_[row.function]) {
        table.AddRow(Cells("", *arc, "    " + Label(arc->callee)));
      }
    }
    table.Write(out);
    WriteLeftOut(selection_.left_out, out);
  }

 private:
  bool has_calls() const { return !profile_.calls.empty(); }

  std::string Index(FunctionId function) const {
    const auto found = indexes_.find(function);
    return found == indexes_.end() ? "" : fmt::format("[{}]", found->second + 1);
  }

  std::string Label(FunctionId function) const {
    const std::string index = Index(function);
    return FunctionLabel(*profile_.table, function) + (index.empty() ? "" : " " + index);
  }

  template <typename Row>
  std::vector<std::string> Cells(std::string index, const Row& row, std::string label) const {
    std::vector<std::string> cells = {
        std::move(index), Percent(profile_.Share(row.total)), profile_.FormatWeight(row.total),
        profile_.FormatWeight(row.self), profile_.FormatWeight(row.total - row.self)};
    if (has_calls()) {
      cells.push_back(CallsCell(profile_, row.calls));
      cells.push_back(PerCallCell(profile_, row.total, row.calls));
    }
    cells.push_back(std::move(label));
    return cells;
  }

  const Profile& profile_;
  Selection selection_;
  std::vector<ArcCost> arcs_;
  absl::flat_hash_map<FunctionId, size_t> indexes_;
  absl::flat_hash_map<FunctionId, std::vector<const ArcCost*>> callers_;
  absl::flat_hash_map<FunctionId, std::vector<const ArcCost*>> callees_;
};

void WriteCallersText(const Profile& profile, const ProfileSettings& settings, Output& out) {
  CallGraphText(profile, settings).Write(out);
}

void WriteCallersRecords(std::span<const Profile> profiles, const ProfileSettings& settings,
                         Format format, Output& out) {
  RecordWriter records = MakeRecords(out, format, "arc",
                                     {{"event", "caller", "caller_module", "function", "module"},
                                      CostKeys("self_"),
                                      CostKeys("total_"),
                                      {"calls"}});
  for (const Profile& profile : profiles) {
    std::vector<ArcCost> arcs = SelectArcs(profile, settings, false);
    arcs.resize(std::min(arcs.size(), settings.Limit(false)));
    for (const ArcCost& arc : arcs) {
      records.Begin(profile.host).Text(profile.event);
      for (const FunctionId id : {arc.caller, arc.callee}) {
        records.Text(profile.table->function(id).name).Text(profile.table->module_of(id).path());
      }
      PutCost(records, profile, arc.self);
      PutCost(records, profile, arc.total);
      records.Number(arc.calls).End();
    }
  }
}

}  // namespace

const ProfileView kFlatView = {WriteFlatText, WriteFlatRecords};
const ProfileView kCallersView = {WriteCallersText, WriteCallersRecords};

}  // namespace tracerd::inline reports::inline profile
