// Writes the samples of one event in a perf.data file as rows.
#pragma once

#include "lib/perfdata/recorded_stacks.h"
#include "lib/tracefmt/print_usage.h"

namespace tracerd::inline perfdata {

// Keeps references to the builder and the run.
class EventRows {
 public:
  // With a tracepoint, the rows are of type "event" and have its fields. Otherwise they are
  // samples.
  EventRows(BatchBuilder& builder, const PerfRun& run, const RecordedEvent& event,
            const RecordedTracepoint* tracepoint);

  // False if the sample is too short for its tracepoint's format.
  bool Add(const RecordedSample& sample, std::string_view comm, RecordedStacks& stacks);

 private:
  uint64_t* AddRow(const PerfSample& sample, std::string_view comm);
  uint64_t ValueOf(size_t field, std::string_view record, RecordedKernel& kernel);

  BatchBuilder& builder_;
  const PerfRun& run_;
  const bool has_cpu_;
  const int stack_parts_;
  std::optional<EventFormat> format_;
  PrintUsage usage_;
  BatchBuilder::TableId table_ = 0;
};

}  // namespace tracerd::inline perfdata
