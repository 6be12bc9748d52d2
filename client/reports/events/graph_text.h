// The function graph of one stream, in the kernel's layout: trace_functions_graph.c.
#pragma once

#include <map>
#include <string>

#include "lib/analysis/call_nesting.h"
#include "lib/base/output.h"
#include "lib/spec/trace_options.h"
#include "lib/stream/pauses.h"

namespace tracerd::inline reports::inline events {

void WriteGraphTitles(Output& out, const TraceOptions& options);

class GraphText {
 public:
  // `label` starts each line.
  GraphText(Output& out, const TraceOptions& options, const v1::Header& header, std::string label);

  void Add(const GraphRecord& record, std::string_view comm, const Segment& segment);
  // The start of a line for another event, as a comment at the depth of its CPU's calls.
  void BeginComment(uint32_t cpu, uint32_t tid, std::string_view comm, uint64_t time_ns);

  // An entry is held back in case its exit comes next, to print the two as one line.
  void WriteEntriesBefore(uint64_t time_ns);
  void OnLoss();
  void OnNote(const v1::Note& note) { pauses_.OnNote(note); }
  // Ends with the count of orphans, if there are any.
  void Finish();

 private:
  struct Cpu {
    std::optional<uint32_t> tid;
    std::string task;
    uint32_t depth = 0;
    // The last line's columns before the duration, and its function.
    std::string columns, function;
    std::optional<GraphRecord> held_entry;
  };

  void StartLine(Cpu& cpu, uint32_t number, uint32_t tid, std::string_view comm, uint64_t time_ns);
  void WriteColumns(const Cpu& cpu, std::optional<uint64_t> duration_ns, uint32_t depth);
  void WriteHeldEntry(Cpu& cpu);
  void WriteEntriesOf(uint32_t tid);

  Output& out_;
  TraceOptions options_;
  std::string label_;
  size_t cpu_digits_;
  // With a threshold the kernel records no entries.
  bool exits_only_ = false;
  CallNesting nesting_;
  Pauses pauses_;
  std::map<uint32_t, Cpu> cpus_;
  std::string text_;
};

}  // namespace tracerd::inline reports::inline events
