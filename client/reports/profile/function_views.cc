// The flat profile and the call graph, after gprof's.
#include <algorithm>
#include <map>

#include "client/reports/profile/cells.h"
#include "client/reports/profile/views.h"
#include "lib/analysis/profile_views.h"
#include "lib/stream/frame_names.h"

namespace tracerd::inline reports::inline profile {
namespace {

using enum Style;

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
  std::vector<FunctionCost> rows = UnsortedFunctionCosts(profile, InliningOf(settings));
  std::erase_if(rows, [&](const FunctionCost& row) {
    return !settings.fold.filter.AcceptsImage(profile.table->module_of(row.function));
  });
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
  SortBySelfCost(*profile.table, rows);
  if (sort != "self") {
    std::multimap<uint64_t, FunctionCost, std::greater<>> sorted;
    for (const FunctionCost& row : rows) {
      sorted.emplace(sort == "total" ? row.total.weight : row.calls.value_or(0), row);
    }
    rows.clear();
    for (const auto& [key, row] : sorted) rows.push_back(row);
  }
  const size_t limit = settings.Limit(for_people && profile.calls.empty());
  rows.resize(std::min(rows.size(), limit));
  const size_t left_out = all - rows.size();
  return {std::move(rows), left_out};
}

void WriteFlat(std::span<const Profile> profiles, const ProfileSettings& settings, Format format,
               Output& out) {
  const ResultShape shape{
      .type = "function",
      .columns = JoinColumns({{"host", "event", "function", "module", "inlined"},
                              CostColumns("self_"),
                              CostColumns("total_"),
                              {"calls", "self_ns_per_call", "total_ns_per_call"}}),
      .table = SelfAndTotalTable({Optional("calls", "Calls", kRight),
                                  Optional("self_ns_per_call", "Self/call", kRight),
                                  Optional("total_ns_per_call", "Total/call", kRight),
                                  {"module", "Image"},
                                  {"function", "Function"}})};
  WriteProfiles(profiles, shape, format, out, [&](const Profile& profile, ResultWriter& result) {
    const Selection selection = SelectFunctions(profile, settings, settings.sort, result.is_text());
    const bool has_calls = !result.is_text() || !profile.calls.empty();
    for (const FunctionCost& row : selection.rows) {
      const FrameTable::Function& function = profile.table->function(row.function);
      const v1::Module& module = profile.table->module(function.module);
      result.Put(NonEmpty(profile.host), profile.event,
                 ShownAs{function.name, FunctionLabel(*profile.table, row.function)},
                 ShownAs{module.path(), std::string(ModuleName(module))}, function.only_inlined);
      PutCost(result, profile, row.self);
      PutCost(result, profile, row.total);
      result.Put(OnlyIf{has_calls, ShownAs{row.calls, CallsCell(profile, row.calls)}});
      for (const Cost& cost : {row.self, row.total}) {
        result.Put(OnlyIf{has_calls, ShownAs{NsPerCall(profile, cost, row.calls),
                                             PerCallCell(profile, cost, row.calls)}});
      }
      result.Row();
    }
    return LeftOutText(selection.left_out);
  });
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
        names_(*profile.table),
        selection_(SelectFunctions(profile, settings, "total", true)),
        arcs_(SelectArcs(profile, settings, true)) {
    for (const FunctionCost& row : selection_.rows) indexes_.emplace(row.function, indexes_.size());
    for (const ArcCost& arc : arcs_) {
      callers_[arc.callee].push_back(&arc);
      callees_[arc.caller].push_back(&arc);
    }
  }

  static ResultShape Shape() {
    return {.columns = {"index", "share", "total", "self", "children", "calls", "per_call", "name"},
            .table = {{"index", "Index"},
                      {"share", "Total%", kPercent},
                      {"total", "Total", kRight},
                      {"self", "Self", kRight},
                      {"children", "Children", kRight},
                      Optional("calls", "Calls", kRight),
                      Optional("per_call", "Total/call", kRight),
                      {"name", "Function"}}};
  }

  // Returns the footer.
  std::string AddRows(ResultWriter& result) {
    for (const FunctionCost& row : selection_.rows) {
      if (&row != selection_.rows.data()) result.Row("");
      // The costliest caller is next to the function, as the costliest callee is.
      const std::vector<const ArcCost*>& callers = callers_[row.function];
      for (auto arc = callers.rbegin(); arc != callers.rend(); ++arc)
        AddRow("", **arc, "    " + Label((*arc)->caller), result);
      AddRow(Index(row.function), row, Label(row.function), result);
      for (const ArcCost* arc : callees_[row.function])
        AddRow("", *arc, "    " + Label(arc->callee), result);
    }
    return LeftOutText(selection_.left_out);
  }

 private:
  std::string Index(FunctionId function) const {
    const auto found = indexes_.find(function);
    return found == indexes_.end() ? "" : fmt::format("[{}]", found->second + 1);
  }

  std::string Label(FunctionId function) const {
    const std::string index = Index(function);
    return FunctionLabel(*profile_.table, function, names_) + (index.empty() ? "" : " " + index);
  }

  template <typename Row>
  void AddRow(std::string_view index, const Row& row, std::string_view label,
              ResultWriter& result) const {
    const bool has_calls = !profile_.calls.empty();
    result.Row(index, profile_.Share(row.total), profile_.FormatWeight(row.total),
               profile_.FormatWeight(row.self), profile_.FormatWeight(row.total - row.self),
               OnlyIf{has_calls, CallsCell(profile_, row.calls)},
               OnlyIf{has_calls, PerCallCell(profile_, row.total, row.calls)}, label);
  }

  const Profile& profile_;
  const DistinctNames names_;
  Selection selection_;
  std::vector<ArcCost> arcs_;
  absl::flat_hash_map<FunctionId, size_t> indexes_;
  absl::flat_hash_map<FunctionId, std::vector<const ArcCost*>> callers_;
  absl::flat_hash_map<FunctionId, std::vector<const ArcCost*>> callees_;
};

// For programs there is a row for each arc.
void WriteCallers(std::span<const Profile> profiles, const ProfileSettings& settings, Format format,
                  Output& out) {
  const ResultShape shape =
      format == Format::kText
          ? CallGraphText::Shape()
          : ResultShape{
                "arc",
                JoinColumns({{"host", "event", "caller", "caller_module", "function", "module"},
                             CostColumns("self_"),
                             CostColumns("total_"),
                             {"calls"}})};
  WriteProfiles(profiles, shape, format, out, [&](const Profile& profile, ResultWriter& result) {
    if (result.is_text()) return CallGraphText(profile, settings).AddRows(result);
    std::vector<ArcCost> arcs = SelectArcs(profile, settings, false);
    arcs.resize(std::min(arcs.size(), settings.Limit(false)));
    for (const ArcCost& arc : arcs) {
      result.Put(NonEmpty(profile.host), profile.event);
      for (const FunctionId id : {arc.caller, arc.callee})
        result.Put(profile.table->function(id).name, profile.table->module_of(id).path());
      PutCost(result, profile, arc.self);
      PutCost(result, profile, arc.total);
      result.Row(arc.calls);
    }
    return std::string();
  });
}

}  // namespace

const ProfileView kFlatView = {WriteFlat};
const ProfileView kCallersView = {WriteCallers};

}  // namespace tracerd::inline reports::inline profile
