#include "client/reports/profile/cells.h"

#include "lib/base/units.h"

namespace tracerd::inline reports::inline profile {

void WriteHeading(const Profile& profile, Output& out) {
  out.Print("# {}\n", Printable(profile.Describe()));
  for (const std::string& caveat : profile.Caveats()) out.Print("# {}\n", caveat);
  out.Append('\n');
}

void WriteLeftOut(size_t rows, Output& out) {
  if (rows != 0) out.Print("# and {} more; --threshold 0 shows all\n", FormatCount(rows));
}

std::string Percent(double share) { return fmt::format("{:.2f}%", 100 * share); }

std::string FunctionLabel(const FrameTable& table, FunctionId id) {
  const FrameTable::Function& function = table.function(id);
  return function.only_inlined ? function.name + " (inlined)" : function.name;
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

RecordWriter MakeRecords(Output& out, Format format, std::string type,
                         std::initializer_list<std::vector<std::string>> keys) {
  std::vector<std::string> all;
  for (const auto& some : keys) all.insert(all.end(), some.begin(), some.end());
  return {out, format == Format::kCsv ? RecordWriter::kCsv : RecordWriter::kJson, std::move(type),
          std::move(all)};
}

std::vector<std::string> CostKeys(const std::string& prefix) {
  return {prefix + "samples", prefix + "weight", prefix + "ns", prefix + "share"};
}

void PutCost(RecordWriter& records, const Profile& profile, const Cost& cost) {
  records.Number(cost.samples).Number(cost.weight).Number(profile.TimeNs(cost));
  records.Real(profile.Share(cost));
}

}  // namespace tracerd::inline reports::inline profile
