// How the reports on profiles write the values that they have in common.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "lib/analysis/distinct_names.h"
#include "lib/analysis/profile.h"
#include "lib/formats/result_writer.h"

namespace tracerd::inline reports::inline profile {

// What was sampled, its caveats, and an empty line.
void WriteHeading(const Profile& profile, Output& out);
// Says how to see the rows that were left out, if any were.
std::string LeftOutText(size_t rows);

std::string Percent(double share);
// With " (inlined)" if it has no code of its own.
std::string FunctionLabel(const FrameTable& table, FunctionId function);
// The same, for a row that does not show the function's module.
std::string FunctionLabel(const FrameTable& table, FunctionId function, const DistinctNames& names);
// Empty where calls were not counted.
std::string CallsCell(const Profile& profile, std::optional<uint64_t> calls);
std::string PerCallCell(const Profile& profile, const Cost& cost, std::optional<uint64_t> calls);

// Nothing without calls, or where the weights are not time.
std::optional<uint64_t> NsPerCall(const Profile& profile, const Cost& cost,
                                  std::optional<uint64_t> calls);

// PREFIXsamples, PREFIXweight, PREFIXns and PREFIXshare, and their cells.
ResultColumns CostColumns(const std::string& prefix);
void PutCost(ResultWriter& result, const Profile& profile, const Cost& cost);
// The columns of self and total costs, as a flat profile's table starts, and then `more`.
std::vector<TableColumn> SelfAndTotalTable(std::initializer_list<TableColumn> more);

// Calls `add_rows` for each profile, and gives it a table of its own in text, under its heading.
// `add_rows` returns the table's footer.
using AddProfileRows = std::function<std::string(const Profile&, ResultWriter&)>;
void WriteProfiles(std::span<const Profile> profiles, ResultShape shape, Format format, Output& out,
                   const AddProfileRows& add_rows);

}  // namespace tracerd::inline reports::inline profile
