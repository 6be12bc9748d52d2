// Latency histograms and single calls, as text, JSON and CSV.
#pragma once

#include <optional>

#include "client/reports/grouping.h"
#include "lib/analysis/latency_fold.h"
#include "lib/base/output.h"
#include "lib/formats/result_writer.h"

namespace tracerd::inline reports::inline latency {

// For --by. The daemon keeps tasks and callers apart, and the report hosts.
inline std::vector<std::string> LatencyGroupingKeys() { return {"comm", "pid", "caller", kByHost}; }

// A row for each histogram, with the most total time first. Text then draws the first `histograms`.
ResultShape LatencyShape();
void WriteLatencies(const LatencyFold::Series& series, std::optional<uint64_t> time_ns,
                    size_t histograms, ResultWriter& result, Output& out);

// These take rows of type "call". Their text is no table, since each is shown as it comes.
ResultShape CallShape();
void WriteCalls(const Rows& rows, ResultWriter& result);
void WriteCallsTextHeader(Output& out);
void WriteCallsText(Output& out, const Rows& rows);

}  // namespace tracerd::inline reports::inline latency
