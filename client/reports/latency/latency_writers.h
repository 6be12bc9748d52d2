// Latency histograms and single calls, as text, JSON and CSV.
#pragma once

#include <optional>

#include "client/reports/grouping.h"
#include "lib/analysis/latency_fold.h"
#include "lib/base/output.h"

namespace tracerd::inline reports::inline latency {

// For --by. The daemon keeps tasks and callers apart, and the report hosts.
inline std::vector<std::string> LatencyGroupingKeys() { return {"comm", "pid", "caller", kByHost}; }

// A table with the most total time first, then the histograms of its first `histograms` rows.
void WriteLatencyText(Output& out, const LatencyFold::Series& series, size_t histograms);
void WriteLatencyJson(Output& out, const LatencyFold::Series& series,
                      std::optional<uint64_t> time_ns);
void WriteLatencyCsvHeader(Output& out);
void WriteLatencyCsv(Output& out, const LatencyFold::Series& series,
                     std::optional<uint64_t> time_ns);

// These take rows of type "call".
void WriteCallsTextHeader(Output& out);
void WriteCallsText(Output& out, const Rows& rows);
void WriteCallsJson(Output& out, const Rows& rows);
void WriteCallsCsvHeader(Output& out);
void WriteCallsCsv(Output& out, const Rows& rows);

}  // namespace tracerd::inline reports::inline latency
