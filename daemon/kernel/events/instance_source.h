// The source behind events and function tracers for scope `host`: it decodes what an instance
// records.
#pragma once

#include <memory>
#include <optional>

#include "daemon/kernel/events/event_selection.h"
#include "daemon/kernel/events/syscall_events.h"
#include "daemon/kernel/tracefs/graph_lease.h"
#include "daemon/kernel/tracefs/task_watch.h"
#include "lib/spec/trace_options.h"

namespace tracerd::inline kernel_events {

// Members are in order of creation, so that they are destroyed in reverse.
struct InstanceParts {
  EventSelection selection;
  std::unique_ptr<GraphLease> lease;
  std::unique_ptr<TaskWatch> watch;
  // With its events enabled or its tracer set.
  std::unique_ptr<Recorder> recorder;
  std::unique_ptr<SyscallEvents> syscalls;
  bool stacks = false;
};

std::unique_ptr<Source> MakeInstanceSource(const SourceContext& context, InstanceParts parts);

// For a target of processes, threads or the host, without user stacks or probes in user code.
StatusOr<std::unique_ptr<Source>> CreateInstanceEventsSource(const SourceContext& context,
                                                             const TraceOptions& options);

}  // namespace tracerd::inline kernel_events
