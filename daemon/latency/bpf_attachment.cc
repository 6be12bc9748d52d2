#include "daemon/latency/bpf_attachment.h"

#include <bpf/bpf.h>
#include <sys/ioctl.h>

#include "daemon/host/cpus.h"
#include "daemon/host/libbpf_calls.h"
#include "daemon/latency/cpu_conventions.h"
#include "daemon/latency/kernel_signatures.h"
#include "daemon/perf/attach.h"
#include "daemon/perf/perf_attr.h"
#include "daemon/perf/perf_open.h"
#include "lib/stream/schema.h"

namespace tracerd {
namespace {

constexpr uint64_t kSitesPerEvent = 4096;

// The programs read the registers themselves.
std::vector<ProbeFetch> NoFetches(std::optional<size_t> /*index*/) { return {}; }

StatusOr<Fd> OpenModuleBtf(const std::string& module) {
  for (uint32_t id = 0; bpf_btf_get_next_id(id, &id) == 0;) {
    Fd fd(bpf_btf_get_fd_by_id(id));
    char name[64] = {};
    bpf_btf_info info{.name = reinterpret_cast<uintptr_t>(name), .name_len = sizeof(name)};
    if (fd.valid() && ReadBpfInfo(fd.get(), info) && info.kernel_btf && module == name) {
      return fd;
    }
  }
  return Unsupported("the module {} has no BTF", module);
}

// A program knows a uprobe only by its address within a page, so that must differ within an event.
std::vector<size_t> SpreadOverEvents(const std::vector<PlannedSite>& sites) {
  absl::flat_hash_map<uint64_t, size_t> taken;
  std::vector<size_t> event_of;
  for (const PlannedSite& site : sites) event_of.push_back(taken[site.address % kSitesPerEvent]++);
  return event_of;
}

// It stays disabled: a probe is planted, and its program runs, once any event on it is open.
perf_event_attr ProbeAttr(const ProbeDefinition& probe) {
  perf_event_attr attr = MakePerfAttr(PERF_TYPE_TRACEPOINT, probe.format().id);
  attr.disabled = true;
  return attr;
}

}  // namespace

StatusOr<std::unique_ptr<BpfAttachment>> BpfAttachment::Create(CallSetup& setup, bool use_fentry) {
  std::unique_ptr<BpfAttachment> attachment(new BpfAttachment(setup));
  const CallRequest& request = setup.request;
  RETURN_IF_ERROR(request.is_user() ? attachment->AttachUprobes()
                  : use_fentry      ? attachment->AttachFentries()
                                    : attachment->AttachKprobes());
  const std::string_view in_user = request.uretprobe ? "uretprobe" : "uprobe";
  Properties* properties = setup.context.grant.mutable_properties();
  SetProperty(properties, "method", request.is_user() ? in_user : use_fentry ? "fentry" : "kprobe");
  SetProperty(properties, "paired_in", "kernel");
  if (request.each) SetProperty(properties, "buffer_bytes", attachment->programs_->ring_bytes());
  return attachment;
}

Status BpfAttachment::AttachFentries() {
  CallPlan& plan = setup_.plan;
  ASSIGN_OR_RETURN(const std::unique_ptr<KernelBtf> btf, KernelBtf::Load());
  std::vector<CallPrograms::FentryTarget> targets;
  StringMap<Fd> modules;
  for (size_t i = 0; i < plan.functions.size(); ++i) {
    const PlannedFunction& function = plan.functions[i];
    const std::optional<KernelSignature> signature = SignatureOf(*btf, function);
    if (!signature) {
      constexpr char kReason[] = "fentry needs a name of its own in BTF; method kprobe does not";
      // Left to choose, the source would rather use kprobes than skip a function.
      if (setup_.request.method != CallRequest::kFentry) {
        return Unsupported("{}: {}", function.name, kReason);
      }
      plan.Refuse(i, kReason);
      continue;
    }
    if (!function.module.empty() && !modules.contains(function.module)) {
      ASSIGN_OR_RETURN(modules[function.module], OpenModuleBtf(function.module));
    }
    targets.push_back({signature->btf_id,
                       function.module.empty() ? 0 : modules[function.module].get(),
                       signature->argument_slots});
  }
  RETURN_IF_ERROR(plan.Prune());
  const SourceContext& context = setup_.context;
  ASSIGN_OR_RETURN(fds_,
                   context.quotas.Acquire(context.caller, Resource::kFds, 3 * targets.size()));
  ASSIGN_OR_RETURN(programs_, CallPrograms::Load(setup_, {true, ScopeOf(context.target)}, targets));

  const auto attach = [&](CallPrograms::Program kind, uint32_t function) -> Status {
    ASSIGN_OR_RETURN(Fd program, programs_->Instance(kind, function, targets[function]));
    Fd link(bpf_raw_tracepoint_open(nullptr, program.get()));
    if (!link.valid()) return ErrnoError(errno, "the kernel cannot attach to it");
    attachments_.push_back(std::move(link));
    if (kind == CallPrograms::kFentry) entry_programs_.push_back(std::move(program));
    return OkStatus();
  };
  for (uint32_t i = 0; i < targets.size(); ++i) {
    Status status = attach(CallPrograms::kFexit, i);
    if (status.ok()) status = attach(CallPrograms::kFentry, i);
    if (status.ok()) continue;
    return Unsupported("fentry cannot time {}: {}; method kprobe may", plan.functions[i].name,
                       MessageOf(status));
  }
  return OkStatus();
}

Status BpfAttachment::AttachKprobes() {
  ASSIGN_OR_RETURN(probes_, DefineKernelProbes(setup_.plan, !setup_.request.count_only, NoFetches));
  ASSIGN_OR_RETURN(programs_, CallPrograms::Load(setup_, {false, ScopeOf(setup_.context.target)}));
  const std::vector<PlannedFunction>& functions = setup_.plan.functions;
  for (size_t i = 0; i < functions.size(); ++i) {
    for (const int skew : HostConventions().kprobe_skews) {
      RETURN_IF_ERROR(
          programs_->AddSite(functions[i].address + skew, {static_cast<uint16_t>(i), true}));
    }
  }
  RETURN_IF_ERROR(OpenForHost());
  return AttachToEvents();
}

Status BpfAttachment::AttachUprobes() {
  const std::vector<PlannedSite>& sites = setup_.plan.sites;
  const Target& target = setup_.context.target;
  const std::vector<size_t> event_of = SpreadOverEvents(sites);
  ASSIGN_OR_RETURN(probes_,
                   DefineUserProbes(setup_.plan, event_of, setup_.request.uretprobe, NoFetches));

  const Status per_task = target.per_task() ? OpenForTasks() : OkStatus();
  if (!per_task.ok() && ErrnoOf(per_task) != EINVAL) return per_task;
  const bool host_wide = !target.per_task() || !per_task.ok();
  if (host_wide) RETURN_IF_ERROR(OpenForHost());
  if (host_wide && target.per_task()) *setup_.context.grant.add_notes() = HostWideUprobesNote();

  // Events on processes keep the probes to those processes by themselves.
  const bool needs_scope = host_wide || target.kind != Target::kProcesses;
  ASSIGN_OR_RETURN(programs_, CallPrograms::Load(
                                  setup_, {false, needs_scope ? ScopeOf(target) : CALL_EVERYONE}));
  for (size_t i = 0; i < sites.size(); ++i) {
    RETURN_IF_ERROR(
        programs_->AddSite(event_of[i] * kSitesPerEvent + sites[i].address % kSitesPerEvent,
                           {static_cast<uint16_t>(sites[i].enters.value_or(0)),
                            sites[i].enters.has_value(), sites[i].exit}));
  }
  return AttachToEvents();
}

Status BpfAttachment::OpenForTasks() {
  const SourceContext& context = setup_.context;
  const std::vector<const ProbeDefinition*> probes = probes_.All();
  const AttachSteps steps{.begin = [&](size_t threads) -> Status {
                            attachments_.clear();
                            fds_ = {};
                            ASSIGN_OR_RETURN(fds_,
                                             context.quotas.Acquire(context.caller, Resource::kFds,
                                                                    (threads + 1) * probes.size()));
                            return OkStatus();
                          },
                          .open = [&](ThreadId thread) -> Status {
                            const bool inherits = context.target.kind == Target::kProcesses;
                            // The events that hold the programs must not be inherited: from
                            // Linux 6.10 a child's copy takes the program with it, and detaches it
                            // from the probe when that child exits.
                            if (inherits && attachments_.empty())
                              RETURN_IF_ERROR(OpenForThread(thread.tid, false));
                            return OpenForThread(thread.tid, inherits);
                          }};
  return AttachToThreads(context.caller, context.target, steps).status();
}

Status BpfAttachment::OpenForThread(pid_t tid, bool inherit) {
  std::vector<Fd> events;
  for (const ProbeDefinition* probe : probes_.All()) {
    perf_event_attr attr = ProbeAttr(*probe);
    attr.enable_on_exec = setup_.context.target.from_exec;
    attr.inherit = inherit;
    attr.inherit_thread = inherit && setup_.context.target.children == Target::kNoChildren;
    if (inherit) attr.sample_type = kKeepsInheritedUprobes;
    ASSIGN_OR_RETURN(events.emplace_back(), OpenPerfEvent(attr, {tid}, "a uprobe"));
  }
  std::ranges::move(events, std::back_inserter(attachments_));
  return OkStatus();
}

Status BpfAttachment::OpenForHost() {
  // The program runs on every CPU, whichever the event is on.
  const PerfPlace place{.cpu = static_cast<int>(OnlineCpus().front())};
  // The last event on a probe is slow to close, so any on tasks stay open until these are.
  const std::vector<Fd> on_tasks = std::exchange(attachments_, {});
  for (const ProbeDefinition* probe : probes_.All()) {
    ASSIGN_OR_RETURN(attachments_.emplace_back(),
                     OpenPerfEvent(ProbeAttr(*probe), place, "a probe"));
  }
  return OkStatus();
}

// A program belongs to the probe and not to the event, so the first place's events serve all.
Status BpfAttachment::AttachToEvents() {
  const size_t returns = probes_.returns.has_value();
  for (size_t i = 0; i < returns + probes_.hits.size(); ++i) {
    ASSIGN_OR_RETURN(Fd program, i < returns
                                     ? programs_->Instance(CallPrograms::kReturn, 0, {})
                                     : programs_->Instance(CallPrograms::kHit, i - returns, {}));
    if (ioctl(attachments_[i].get(), PERF_EVENT_IOC_SET_BPF, program.get()) != 0) {
      return ErrnoError(errno, "cannot attach a BPF program to a probe");
    }
    if (i >= returns) entry_programs_.push_back(std::move(program));
  }
  return OkStatus();
}

uint64_t BpfAttachment::CountMissed() const {
  uint64_t missed = CountMissedCalls(probes_);
  for (const Fd& program : entry_programs_) {
    bpf_prog_info info{};
    if (ReadBpfInfo(program.get(), info)) missed += info.recursion_misses;
  }
  return missed;
}

}  // namespace tracerd
