#include "client/reports/annotate/listing_writer.h"

#include <algorithm>

#include "client/reports/profile/cells.h"
#include "lib/base/units.h"
#include "lib/stream/frame_names.h"

namespace tracerd::inline reports::inline annotate {
namespace {

// A longer listing does not fit a small terminal, and so gets its hottest instructions first.
constexpr size_t kMaxRowsAtAGlance = 20;
constexpr size_t kMaxHotInstructions = 8;

void WriteHotInstructions(const Profile& profile, const CostListing& listing, Output& out) {
  std::vector<const CostRow*> hot;
  for (const CostRow& row : listing.rows) {
    if (row.kind == CostRow::kInstruction && row.cost.total.samples != 0) hot.push_back(&row);
  }
  if (hot.empty() || listing.rows.size() <= kMaxRowsAtAGlance) return;
  std::ranges::stable_sort(hot, std::greater<>(), [](const CostRow* row) {
    return std::pair(row->cost.self.weight, row->cost.total.weight);
  });
  hot.resize(std::min(hot.size(), kMaxHotInstructions));
  using enum Style;
  ResultWriter result(out, Format::kText,
                      {.columns = {"self", "total", "address", "line", "text"},
                       .table = {{"self", "Self%", kPercent},
                                 {"total", "Total%", kPercent},
                                 {"address", "Address", kRight},
                                 Optional("line", "Line", kLeft),
                                 {"text", "Hottest instructions"}}});
  for (const CostRow* row : hot) {
    const std::string line =
        fmt::format("{}:{}", row->file.substr(row->file.rfind('/') + 1), row->line);
    result.Row(profile.Share(row->cost.self), profile.Share(row->cost.total),
               fmt::format("{:x}", row->address), OnlyIf{row->line != 0, line}, row->text);
  }
  result.EndTable();
  out.Append('\n');
}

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
  ResultWriter result(out, format,
                      {"annotation", JoinColumns({{"host", "event", "function", "module", "kind",
                                                   "file", "line", "address", "text"},
                                                  CostColumns("self_"),
                                                  CostColumns("total_"),
                                                  {"calls"}})});
  result.WriteHeader();
  for (const Annotation& annotation : annotations) {
    const auto write = [&](std::string_view kind, const CostRow& row) {
      result.Put(NonEmpty(""), profile.event, profile.table->function(annotation.function).name,
                 profile.table->module_of(annotation.function).path(), kind, row.file,
                 NullUnless(row.line != 0, row.line),
                 NullUnless(row.kind == CostRow::kInstruction, AddressCell{row.address}), row.text);
      PutCost(result, profile, row.cost.self);
      PutCost(result, profile, row.cost.total);
      result.Row(row.cost.calls);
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
  using enum Style;
  ResultWriter result(out, Format::kText,
                      {.columns = {"self", "samples", "total", "calls", "place", "text"},
                       .table = {{"self", "Self%", kPercent},
                                 {"samples", "Samples", kCount},
                                 {"total", "Total%", kPercent},
                                 Optional("calls", "Calls", kRight),
                                 {"place", is_code ? "Address" : "Line", kRight},
                                 {"text", is_code ? "Instruction" : "Source"}}});
  for (const CostRow& row : listing.rows) {
    const SpotCost& cost = row.cost;
    result.Put(OnlyIf{cost.self.samples != 0, profile.Share(cost.self)},
               OnlyIf{cost.self.samples != 0, cost.self.samples},
               OnlyIf{cost.total.samples != 0, profile.Share(cost.total)},
               OnlyIf{has_calls, CallsCell(profile, cost.calls)});
    row.kind == CostRow::kInstruction
        ? result.Row(fmt::format("{:x}", row.address), "  " + row.text)
        : result.Row(OnlyIf{row.line != 0, row.line}, row.text);
  }
  result.EndTable();
}

void WriteAnnotations(const Profile& profile, std::span<const Annotation> annotations,
                      Format format, Output& out) {
  if (format != Format::kText) return WriteRecords(profile, annotations, format, out);
  WriteHeading(profile, out);
  for (const Annotation& annotation : annotations) {
    if (&annotation != annotations.data()) out.Append('\n');
    WriteTitle(profile, annotation, out);
    WriteHotInstructions(profile, annotation.listing, out);
    WriteListingText(profile, annotation.listing, out);
  }
}

}  // namespace tracerd::inline reports::inline annotate
