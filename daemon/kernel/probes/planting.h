// One set of breakpoints in the target's address spaces, from their definition to their removal.
//
// The kernel plants a uprobe in each process that has a perf event open on it, whether or not that
// event is enabled, and in every process on the host if the event is CPU-wide, on a cgroup or in a
// tracefs instance. So only events on threads keep the traps to a target, and only closing them
// takes the traps away. A site cannot be taken out of an event that is in use, so any change means
// a new planting.
#pragma once

#include <map>

#include "daemon/kernel/perf/attach.h"
#include "daemon/kernel/perf/perf_reader.h"
#include "daemon/kernel/perf/process_tree.h"
#include "daemon/kernel/probes/context_swaps.h"
#include "daemon/kernel/probes/uprobe_layout.h"

namespace tracerd::inline probes {

// The field that ends each recorded hit: the planting's number above 32 bits of the site's index.
inline constexpr char kOriginField[] = "tracerd_origin";

class Planting {
 public:
  // Defines the sites that are `wanted`. `number` is not 0. Keeps references to its first three
  // arguments.
  static StatusOr<std::unique_ptr<Planting>> Define(const SourceContext& context,
                                                    PerfReader& reader, const UprobeLayout& layout,
                                                    const std::vector<bool>& wanted,
                                                    uint32_t number, bool follows_children);
  ~Planting();

  // Plants the breakpoints in the processes that `list` gives, or for the whole host in all.
  // `at_exec`: in the program that the one process is about to run.
  Status Attach(const ProcessLister& list, bool at_exec);
  // In time order. True if hits may have been lost because of it.
  bool OnChange(const TaskChange& change);

  uint32_t number() const { return number_; }
  const EventFormat& format(size_t event) const { return definitions_.at(event).format(); }
  // 0 until Attach has succeeded.
  uint64_t attached_ns() const { return attached_ns_; }
  // Some processes were starting during Attach, and may lack the breakpoints.
  bool is_incomplete() const { return is_incomplete_; }
  // The processes that have the breakpoints.
  const ProcessTree& processes() const { return processes_; }
  // Those that still have them although their events have ended, as at a set-uid exec.
  std::vector<pid_t> ListDetachedProcesses() const;
  // The CPU time that the planted processes have used since the last call.
  uint64_t TakeCpuNs();

 private:
  // Events that are not inherited, one on each definition.
  struct Anchor {
    pid_t tid = 0;
    Allowance fds;
    std::vector<Fd> events;
  };

  Planting(const SourceContext& context, PerfReader& reader, const UprobeLayout& layout,
           uint32_t number, bool follows_children);

  StatusOr<std::vector<Fd>> OpenEach(perf_event_attr attr, PerfPlace place) const;
  // For a reader with a filter, whose program records the hits.
  Status PlanHits(size_t event, const std::vector<ProbeSite>& places);
  Status AddAnchor(ThreadId thread, bool at_exec);
  void KeepAnchored(const TaskChange& change);
  Status AttachPrograms(const std::vector<Fd>& events) const;
  Status AttachToHost(const UprobeSet& recorded);
  Status AttachToProcesses(const ProcessLister& list, const UprobeSet& recorded);
  Status OpenInherited(pid_t tid, bool at_exec);
  uint64_t ReadCpuNs() const;

  const SourceContext& context_;
  PerfReader& reader_;
  const UprobeLayout& layout_;
  const uint32_t number_;
  const bool follows_children_;
  // By the layout's event. Before the perf events, since the kernel keeps a probe that is in use.
  std::map<size_t, ProbeDefinition> definitions_;
  // The BPF programs belong to these, and are detached when they close.
  std::vector<Fd> program_holders_;
  std::map<pid_t, Anchor> anchors_;
  std::vector<Allowance> inherited_fds_;
  // For each thread, one event on each definition. The first also measures CPU time.
  std::vector<std::vector<Fd>> inherited_;
  std::vector<uint64_t> planned_origins_;
  std::set<pid_t> roots_;
  ProcessTree processes_;
  ContextSwaps swaps_;
  uint64_t attached_ns_ = 0;
  uint64_t cpu_ns_ = 0;
  bool is_incomplete_ = false;
};

}  // namespace tracerd::inline probes
