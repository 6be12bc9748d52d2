// Counter readings as text, JSON Lines and CSV.
#pragma once

#include <span>

#include "lib/analysis/counter_table.h"
#include "lib/base/output.h"

namespace tracerd::inline reports::inline counters {

// One interval's lines, or the totals.
struct CounterSheet {
  std::span<const CounterLine> lines;
  // By the index that a line's key has.
  const std::map<size_t, const StreamInfo*>& streams;
  // The end of the interval; unset for totals.
  std::optional<uint64_t> time_ns;
  // The lines are by event and then by host: compare each host with the median.
  bool compares_hosts = false;
};

void WriteCountersText(const CounterSheet& sheet, Output& out);
void WriteCountersJson(const CounterSheet& sheet, Output& out);

void WriteCountersCsvHeader(Output& out);
void WriteCountersCsv(const CounterSheet& sheet, Output& out);

}  // namespace tracerd::inline reports::inline counters
