// Registers the latency and calls sources, and chooses how each is served.
#include "daemon/latency/call_source.h"

#include <unistd.h>

#include "daemon/host/proc.h"
#include "daemon/latency/kernel_signatures.h"
#include "lib/stream/schema.h"

namespace tracerd {
namespace {

// Each trampoline is built and patched in on its own, where one kprobe event serves any number.
constexpr size_t kMostAutomaticFentries = 16;

StatusOr<std::unique_ptr<Source>> MakeKernelSource(const std::shared_ptr<CallSetup>& setup) {
  const CallRequest& request = setup->request;
  if (request.method == CallRequest::kTracefs) return MakeRecordedCallSource(setup);
  if (request.method != CallRequest::kAuto) {
    if (!InFirstPidNamespace()) {
      return Unsupported("BPF needs tracerd in the host's pid namespace; method tracefs does not");
    }
    return MakeBpfCallSource(setup, request.method == CallRequest::kFentry);
  }
  if (!InFirstPidNamespace()) return MakeRecordedCallSource(setup);
  for (const bool use_fentry : {true, false}) {
    if (use_fentry &&
        (request.count_only || setup->plan.functions.size() > kMostAutomaticFentries)) {
      continue;
    }
    StatusOr<std::unique_ptr<Source>> source = MakeBpfCallSource(setup, use_fentry);
    if (source.ok()) return source;
    SetProperty(setup->context.grant.mutable_properties(),
                use_fentry ? "why_not_fentry" : "why_not_bpf", MessageOf(source.status()));
  }
  return MakeRecordedCallSource(setup);
}

StatusOr<std::unique_ptr<Source>> MakeUserSource(const std::shared_ptr<CallSetup>& setup) {
  if (setup->context.caller.has_host_scope() && BpfCanTime(*setup) && InFirstPidNamespace()) {
    StatusOr<std::unique_ptr<Source>> source = MakeBpfCallSource(setup, false);
    if (source.ok()) return source;
    SetProperty(setup->context.grant.mutable_properties(), "why_not_bpf",
                MessageOf(source.status()));
  }
  return MakeRecordedCallSource(setup);
}

StatusOr<std::unique_ptr<Source>> MakeSource(const SourceContext& context) {
  const auto setup = std::make_shared<CallSetup>(context);
  ASSIGN_OR_RETURN(setup->request, CallRequest::From(context));
  const CallRequest& request = setup->request;
  CallPlan& plan = setup->plan;
  ASSIGN_OR_RETURN(plan, request.is_user() ? PlanUserFunctions(context, request, setup->symbolizer)
                                           : PlanKernelFunctions(request));
  if (!request.is_user() && (request.each || !request.filter.empty())) AddKernelSignatures(plan);
  ASSIGN_OR_RETURN(setup->filter, ArgumentFilter::Parse(request.filter, plan.functions));

  const size_t entries = request.is_user() ? plan.sites.size() : plan.functions.size();
  const bool return_probes = request.is_user() ? request.uretprobe : !request.count_only;
  ASSIGN_OR_RETURN(setup->probes, context.quotas.Acquire(context.caller, Resource::kProbes,
                                                         entries * (return_probes ? 2 : 1)));

  ASSIGN_OR_RETURN(std::unique_ptr<Source> source,
                   request.is_user() ? MakeUserSource(setup) : MakeKernelSource(setup));
  plan.Describe(context.grant);
  return source;
}

const Registered<SourceKind> kLatency({.kind = v1::SourceSpec::kLatency, .create = MakeSource});
const Registered<SourceKind> kCalls({.kind = v1::SourceSpec::kCalls, .create = MakeSource});

}  // namespace

void ReportOrphans(uint64_t orphans, BatchBuilder& builder, v1::Totals& totals) {
  AddTotal(totals, "orphans", orphans);
  if (orphans == 0) return;
  builder.AddNote("orphans",
                  fmt::format("{} returns had no entry on record and were not timed: their calls "
                              "began before tracing did, or were among those lost",
                              orphans));
}

}  // namespace tracerd
