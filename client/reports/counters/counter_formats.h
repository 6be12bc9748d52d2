// Counter readings as the columns and rows of a result.
#pragma once

#include <span>

#include "lib/analysis/counter_table.h"
#include "lib/formats/result_writer.h"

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
  TaskGrouper grouper;
};

// The standard error of the mean as a share of the mean, which is what perf shows.
double RelativeError(const Spread& spread);

ResultShape CounterShape(const TaskGrouper& grouper = {});
void WriteCounters(const CounterSheet& sheet, ResultWriter& result);

}  // namespace tracerd::inline reports::inline counters
