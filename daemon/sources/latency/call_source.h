// Shared by the two ways of pairing entries with returns: in the kernel by BPF, or in the daemon
// from records.
#pragma once

#include <memory>

#include "daemon/kernel/probes/plan.h"
#include "daemon/source/source.h"
#include "daemon/sources/latency/argument_filter.h"
#include "daemon/sources/latency/request.h"

namespace tracerd::sources::latency {

// Everything decided before attaching. It is reused if an attempt to attach fails and another
// method is tried.
struct CallSetup {
  explicit CallSetup(const SourceContext& source_context)
      : context(source_context), symbolizer(source_context.caller) {}

  const SourceContext context;
  Symbolizer symbolizer;
  CallRequest request;
  CallPlan plan;
  ArgumentFilter filter;
  // The probe quota for kernel functions. UserProbes acquires its own.
  Allowance probes;
};

// For scope `host`. Kernel functions by fentry or by kprobes, or user functions that BpfCanTime.
StatusOr<std::unique_ptr<Source>> MakeBpfCallSource(std::shared_ptr<CallSetup> setup,
                                                    bool use_fentry);
// Whether the BPF programs can serve this request. They cannot name user code, or handle goroutines
// or conditional jumps.
bool BpfCanTime(const CallSetup& setup);

// These pair calls in the daemon: for any user function in any scope, and for any kernel function.
StatusOr<std::unique_ptr<Source>> MakeRecordedUserSource(std::shared_ptr<CallSetup> setup);
StatusOr<std::unique_ptr<Source>> MakeRecordedKernelSource(std::shared_ptr<CallSetup> setup);

// Adds `orphans` to the totals, with a note if there are any.
void ReportOrphans(uint64_t orphans, BatchBuilder& builder, v1::Totals& totals);

}  // namespace tracerd::sources::latency
