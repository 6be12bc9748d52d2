#include "client/reports/profile/cells.h"

#include "lib/base/units.h"

namespace tracerd::inline reports::inline profile {

void WriteHeading(const Profile& profile, Output& out) {
  out.Print("# {}\n", Printable(profile.Describe()));
  for (const std::string& caveat : profile.Caveats()) out.Print("# {}\n", caveat);
  out.Append('\n');
}

std::string LeftOutText(size_t rows) {
  return rows == 0 ? ""
                   : fmt::format("# and {} more; --threshold 0 shows all\n", FormatCount(rows));
}

std::string Percent(double share) { return fmt::format("{:.2f}%", 100 * share); }

std::string FunctionLabel(const FrameTable& table, FunctionId id) {
  const FrameTable::Function& function = table.function(id);
  return function.only_inlined ? function.name + " (inlined)" : function.name;
}

std::string FunctionLabel(const FrameTable& table, FunctionId id, const DistinctNames& names) {
  return table.function(id).only_inlined ? FunctionLabel(table, id) : names.Of(table, id);
}

std::string CallsCell(const Profile& profile, std::optional<uint64_t> calls) {
  if (!calls) return "";
  return (profile.calls_are_lower_bounds ? ">=" : "") + FormatCount(*calls);
}

std::optional<uint64_t> NsPerCall(const Profile& profile, const Cost& cost,
                                  std::optional<uint64_t> calls) {
  const std::optional<uint64_t> time_ns = profile.TimeNs(cost);
  if (!time_ns || calls.value_or(0) == 0) return std::nullopt;
  return (*time_ns + *calls / 2) / *calls;
}

std::string PerCallCell(const Profile& profile, const Cost& cost, std::optional<uint64_t> calls) {
  if (calls.value_or(0) == 0) return "";
  if (cost.weight == 0) return "0";
  if (const auto time_ns = NsPerCall(profile, cost, calls)) return FormatDuration(*time_ns);
  return fmt::format("{:.2f}", static_cast<double>(cost.weight) / static_cast<double>(*calls));
}

ResultColumns CostColumns(const std::string& prefix) {
  return {prefix + "samples", prefix + "weight", prefix + "ns", prefix + "share"};
}

void PutCost(ResultWriter& result, const Profile& profile, const Cost& cost) {
  result.Put(cost.samples, ShownAs{cost.weight, profile.FormatWeight(cost)}, profile.TimeNs(cost),
             profile.Share(cost));
}

std::vector<TableColumn> SelfAndTotalTable(std::initializer_list<TableColumn> more) {
  using enum Style;
  std::vector<TableColumn> table = {{"self_share", "Self%", kPercent},
                                    {"self_weight", "Self", kRight},
                                    {"total_share", "Total%", kPercent},
                                    {"total_weight", "Total", kRight},
                                    {"self_samples", "Samples", kCount}};
  table.insert(table.end(), more);
  return table;
}

void WriteProfiles(std::span<const Profile> profiles, ResultShape shape, Format format, Output& out,
                   const AddProfileRows& add_rows) {
  ResultWriter result(out, format, std::move(shape));
  result.WriteHeader();
  for (const Profile& profile : profiles) {
    if (result.is_text() && &profile != profiles.data()) out.Append('\n');
    if (result.is_text()) WriteHeading(profile, out);
    if (!result.is_text() || !profile.entries.empty() || !profile.calls.empty()) {
      result.EndTable(add_rows(profile, result));
    } else if (profile.filtered_out.samples != 0) {
      out.Append("No sample passed the filters: see --view threads and --view images.\n");
    } else if (profile.off_cpu) {
      out.Append("No samples: nothing blocked.\n");
    } else {
      out.Append("No samples: run for longer, raise -F, or try --off-cpu if it was waiting.\n");
    }
  }
}

}  // namespace tracerd::inline reports::inline profile
