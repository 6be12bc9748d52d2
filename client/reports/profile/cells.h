// How the reports on profiles write the values that they have in common.
#pragma once

#include <initializer_list>
#include <string>
#include <vector>

#include "lib/analysis/profile.h"
#include "lib/formats/record_writer.h"

namespace tracerd::inline reports::inline profile {

// What was sampled, its caveats, and an empty line.
void WriteHeading(const Profile& profile, Output& out);
// Says how to see the rows that were left out, if any were.
void WriteLeftOut(size_t rows, Output& out);

std::string Percent(double share);
// With " (inlined)" if it has no code of its own.
std::string FunctionLabel(const FrameTable& table, FunctionId function);
// Empty where calls were not counted.
std::string CallsCell(const Profile& profile, std::optional<uint64_t> calls);
std::string PerCallCell(const Profile& profile, const Cost& cost, std::optional<uint64_t> calls);

// Nothing without calls, or where the weights are not time.
std::optional<uint64_t> NsPerCall(const Profile& profile, const Cost& cost,
                                  std::optional<uint64_t> calls);

// `format` is "json" or "csv".
RecordWriter MakeRecords(Output& out, Format format, std::string type,
                         std::initializer_list<std::vector<std::string>> keys);
// PREFIXsamples, PREFIXweight, PREFIXns and PREFIXshare, and their values.
std::vector<std::string> CostKeys(const std::string& prefix);
void PutCost(RecordWriter& records, const Profile& profile, const Cost& cost);

}  // namespace tracerd::inline reports::inline profile
