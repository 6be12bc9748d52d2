#include "client/reports/annotate/listing_writer.h"

#include <algorithm>

#include "client/reports/profile/cells.h"
#include "lib/base/units.h"
#include "lib/formats/text_table.h"
#include "lib/stream/frame_names.h"

namespace tracerd::inline reports::inline annotate {
namespace {

void WriteTitle(const Profile& profile, const Annotation& annotation, Output& out) {
  const FrameTable& table = *profile.table;
  const SpotCost& cost = annotation.cost;
  out.Print("{} in {}: self {} ({}), total {} ({})",
            Printable(FunctionLabel(table, annotation.function)),
            Printable(ModuleName(table.module_of(annotation.function))),
            Percent(profile.Share(cost.self)), profile.FormatWeight(cost.self),
            Percent(profile.Share(cost.total)), profile.FormatWeight(cost.total));
  if (cost.calls) out.Print("; {} calls", CallsCell(profile, cost.calls));
  if (cost.calls.value_or(0) != 0) {
    out.Print(", self {} and total {} per call", PerCallCell(profile, cost.self, cost.calls),
              PerCallCell(profile, cost.total, cost.calls));
  }
  out.Append('\n');
}

void WriteRecords(const Profile& profile, std::span<const Annotation> annotations, Format format,
                  Output& out) {
  RecordWriter records =
      MakeRecords(out, format, "annotation",
                  {{"event", "function", "module", "kind", "file", "line", "address", "text"},
                   CostKeys("self_"),
                   CostKeys("total_"),
                   {"calls"}});
  for (const Annotation& annotation : annotations) {
    const auto write = [&](std::string_view kind, const CostRow& row) {
      records.Begin("").Text(profile.event).Text(profile.table->function(annotation.function).name);
      records.Text(profile.table->module_of(annotation.function).path()).Text(kind).Text(row.file);
      records.Number(row.line == 0 ? std::nullopt : std::optional<uint64_t>(row.line));
      row.kind == CostRow::kInstruction ? records.Address(row.address) : records.Number({});
      PutCost(records.Text(row.text), profile, row.cost.self);
      PutCost(records, profile, row.cost.total);
      records.Number(row.cost.calls).End();
    };
    write("function", {.cost = annotation.cost});
    for (const CostRow& row : annotation.listing.rows) {
      if (row.kind == CostRow::kHeading) continue;
      write(row.kind == CostRow::kLine ? "line" : "instruction", row);
    }
  }
}

}  // namespace

void WriteListingText(const Profile& profile, const CostListing& listing, Output& out) {
  for (const std::string& warning : listing.warnings) {
    out.Print("# warning: {}\n", Printable(warning));
  }
  if (listing.rows.empty()) return;
  const bool has_calls = !profile.calls.empty();
  const bool is_code = std::ranges::any_of(
      listing.rows, [](const CostRow& row) { return row.kind == CostRow::kInstruction; });
  constexpr auto kRight = TextTable::kRight;
  std::vector<TextTable::Column> columns = {
      {"Self%", kRight}, {"Samples", kRight}, {"Total%", kRight}};
  if (has_calls) columns.push_back({"Calls", kRight});
  columns.push_back({is_code ? "Address" : "Line", kRight});
  columns.push_back({is_code ? "Instruction" : "Source"});
  TextTable table(std::move(columns));

  const auto share = [&](const Cost& cost) {
    return cost.samples == 0 ? "" : Percent(profile.Share(cost));
  };
  for (const CostRow& row : listing.rows) {
    const uint64_t samples = row.cost.self.samples;
    std::vector<std::string> cells = {share(row.cost.self), samples ? FormatCount(samples) : "",
                                      share(row.cost.total)};
    if (has_calls) cells.push_back(CallsCell(profile, row.cost.calls));
    if (row.kind == CostRow::kInstruction) {
      cells.insert(cells.end(), {fmt::format("{:x}", row.address), "  " + row.text});
    } else {
      cells.insert(cells.end(), {row.line == 0 ? "" : std::to_string(row.line), row.text});
    }
    table.AddRow(std::move(cells));
  }
  table.Write(out);
}

void WriteAnnotations(const Profile& profile, std::span<const Annotation> annotations,
                      Format format, Output& out) {
  if (format != Format::kText) return WriteRecords(profile, annotations, format, out);
  WriteHeading(profile, out);
  for (const Annotation& annotation : annotations) {
    if (&annotation != annotations.data()) out.Append('\n');
    WriteTitle(profile, annotation, out);
    WriteListingText(profile, annotation.listing, out);
  }
}

}  // namespace tracerd::inline reports::inline annotate
