// Registers the latency and calls sources, and chooses how each is served.
#include "daemon/sources/latency/call_source.h"

#include <unistd.h>

#include "daemon/host/proc.h"
#include "daemon/policy/permissions.h"
#include "daemon/source/wording.h"
#include "daemon/sources/latency/event_pairs.h"
#include "daemon/sources/latency/kernel_plan.h"
#include "daemon/sources/latency/kernel_signatures.h"
#include "lib/stream/schema.h"

namespace tracerd::sources::latency {
namespace {

// Each trampoline is built and patched in on its own, where one kprobe event serves any number.
constexpr size_t kMaxAutomaticFentries = 16;

StatusOr<std::unique_ptr<Source>> MakeKernelSource(const std::shared_ptr<CallSetup>& setup) {
  const CallRequest& request = setup->request;
  if (request.method == CallRequest::kTracefs) return MakeRecordedKernelSource(setup);
  if (request.method != CallRequest::kAuto) {
    if (!InFirstPidNamespace()) {
      return Unsupported("BPF needs tracerd in the host's pid namespace; method tracefs does not");
    }
    return MakeBpfCallSource(setup, request.method == CallRequest::kFentry);
  }
  if (!InFirstPidNamespace()) return MakeRecordedKernelSource(setup);
  for (const bool use_fentry : {true, false}) {
    if (use_fentry &&
        (request.count_only || setup->plan.functions.size() > kMaxAutomaticFentries)) {
      continue;
    }
    StatusOr<std::unique_ptr<Source>> source = MakeBpfCallSource(setup, use_fentry);
    if (source.ok()) return source;
    SetProperty(setup->context.grant.mutable_properties(),
                use_fentry ? "why_not_fentry" : "why_not_bpf", MessageOf(source.status()));
  }
  return MakeRecordedKernelSource(setup);
}

StatusOr<std::unique_ptr<Source>> MakeUserSource(const std::shared_ptr<CallSetup>& setup) {
  if (PermissionsOf(setup->context.caller).use_bpf && BpfCanTime(*setup) && InFirstPidNamespace()) {
    StatusOr<std::unique_ptr<Source>> source = MakeBpfCallSource(setup, false);
    if (source.ok()) return source;
    SetProperty(setup->context.grant.mutable_properties(), "why_not_bpf",
                MessageOf(source.status()));
  }
  return MakeRecordedUserSource(setup);
}

StatusOr<CallPlan> Plan(CallSetup& setup) {
  const CallRequest& request = setup.request;
  if (!request.is_user()) return PlanKernelFunctions(request);
  const Returns returns = request.count_only  ? Returns::kUnseen
                          : request.uretprobe ? Returns::kByUretprobe
                                              : Returns::kByInstructions;
  return PlanUserFunctions(setup.context, setup.symbolizer, request.functions, returns,
                           CALL_MAX_FUNCTIONS);
}

// Puts what was chosen and what was skipped in the grant.
void Describe(const CallPlan& plan, v1::Grant& grant) {
  std::vector<std::string> names;
  for (const PlannedFunction& function : plan.functions) names.push_back(function.name);
  SetProperty(grant.mutable_properties(), "functions", fmt::format("{}", fmt::join(names, "; ")));
  if (std::vector<std::string> skipped = plan.SkippedWithReasons(); !skipped.empty()) {
    *grant.add_notes() =
        MakeNote("skipped_functions", "skipped " + Printable(ListSome(skipped, "; ")));
    skipped.resize(std::min<size_t>(skipped.size(), CALL_MAX_FUNCTIONS));
    SetProperty(grant.mutable_properties(), "skipped", fmt::format("{}", fmt::join(skipped, "; ")));
  }
  if (!plan.ending_at_jumps.empty()) {
    *grant.add_notes() = MakeNote(
        "ends_at_tail_call",
        fmt::format("{} may leave by a jump through a pointer or to another file; such a call is "
                    "timed up to the jump",
                    Printable(ListSome(plan.ending_at_jumps, ", "))));
  }
}

StatusOr<std::unique_ptr<Source>> MakeSource(const SourceContext& context) {
  if (TimesEventPairs(context.spec)) return MakeEventPairSource(context);
  const auto setup = std::make_shared<CallSetup>(context);
  ASSIGN_OR_RETURN(setup->request, CallRequest::From(context));
  const CallRequest& request = setup->request;
  CallPlan& plan = setup->plan;
  ASSIGN_OR_RETURN(plan, Plan(*setup));
  if (!request.is_user()) {
    if (request.each || !request.filter.empty()) AddKernelSignatures(plan);
    const size_t probes = plan.functions.size() * (request.count_only ? 1 : 2);
    ASSIGN_OR_RETURN(setup->probes,
                     context.quotas.Acquire(context.caller, Resource::kProbes, probes));
  }
  ASSIGN_OR_RETURN(setup->filter, ArgumentFilter::Parse(request.filter, plan.functions));
  if (!setup->filter.empty()) RETURN_IF_ERROR(plan.CheckValuesAreInRegisters());

  ASSIGN_OR_RETURN(std::unique_ptr<Source> source,
                   request.is_user() ? MakeUserSource(setup) : MakeKernelSource(setup));
  Describe(plan, context.grant);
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

}  // namespace tracerd::sources::latency
