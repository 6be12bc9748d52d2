// Attaches the timing programs to kernel functions, by fentry or by kprobes.
#include <bpf/bpf.h>
#include <sys/ioctl.h>

#include "daemon/host/cpus.h"
#include "daemon/host/identity.h"
#include "daemon/kernel/bpf/libbpf_calls.h"
#include "daemon/kernel/bpf/links.h"
#include "daemon/kernel/perf/perf_open.h"
#include "daemon/kernel/probes/cpu_conventions.h"
#include "daemon/sources/latency/bpf_attachment.h"
#include "daemon/sources/latency/call_probes.h"
#include "daemon/sources/latency/kernel_signatures.h"

namespace tracerd::sources::latency {
namespace {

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

class KernelAttachment final : public BpfAttachment {
 public:
  explicit KernelAttachment(CallSetup& setup) : setup_(setup) {}

  Status LoadFentries();
  Status LoadKprobes();

  Status Start() override {
    if (!attachments_.empty()) return OkStatus();
    for (const Hook& hook : hooks_) RETURN_IF_ERROR(attachments_.Add(Attach(hook)));
    return OkStatus();
  }

  Status Pause() override {
    // Entries go first, so that no call is entered whose return cannot be seen.
    attachments_.Clear();
    // Such a kernel attaches each fentry program only once.
    return !targets_.empty() && KernelIsBefore("5.13") ? LoadFentryHooks() : OkStatus();
  }

  uint64_t TakeMissed() override {
    uint64_t missed = CountMissedCalls(probes_);
    for (const Hook& hook : hooks_) {
      bpf_prog_info info{};
      if (hook.is_entry && ReadBpfInfo(hook.program.get(), info)) missed += info.recursion_misses;
    }
    missed = std::max(missed, missed_);
    return missed - std::exchange(missed_, missed);
  }

 private:
  struct Hook {
    Fd program;
    bool is_entry = false;
    // A kprobe, or else the function that an fentry or fexit program was loaded for.
    const ProbeDefinition* probe = nullptr;
    uint32_t function = 0;
  };

  Status LoadFentryHooks();

  Status NoFentry(uint32_t function, const Status& reason) const {
    return Unsupported("fentry cannot time {}: {}; method kprobe may",
                       setup_.plan.functions[function].name, MessageOf(reason));
  }

  StatusOr<Fd> Attach(const Hook& hook) const {
    if (hook.probe == nullptr) {
      Fd link(bpf_raw_tracepoint_open(nullptr, hook.program.get()));
      if (link.valid()) return link;
      return NoFentry(hook.function, ErrnoError(errno, "the kernel cannot attach to it"));
    }
    // The event stays disabled. Its program runs on every CPU once it is open.
    perf_event_attr attr = MakePerfAttr(PERF_TYPE_TRACEPOINT, hook.probe->format().id);
    attr.disabled = true;
    ASSIGN_OR_RETURN(
        Fd event, OpenPerfEvent(attr, {.cpu = static_cast<int>(OnlineCpus().front())}, "a probe"));
    if (ioctl(event.get(), PERF_EVENT_IOC_SET_BPF, hook.program.get()) == 0) return event;
    return ErrnoError(errno, "cannot attach a BPF program to a probe");
  }

  CallSetup& setup_;
  CallProbes probes_;
  Allowance fds_;
  std::vector<CallPrograms::FentryTarget> targets_;
  // The BTF of the modules that those are in.
  StringMap<Fd> modules_;
  // Each return comes before its entry.
  std::vector<Hook> hooks_;
  // For each hook a link or a perf event. Closed before the probes.
  Links attachments_;
  uint64_t missed_ = 0;
};

Status KernelAttachment::LoadFentries() {
  CallPlan& plan = setup_.plan;
  ASSIGN_OR_RETURN(const std::unique_ptr<KernelBtf> btf, KernelBtf::Load());
  for (size_t i = 0; i < plan.functions.size(); ++i) {
    const PlannedFunction& function = plan.functions[i];
    const std::optional<KernelSignature> signature = SignatureOf(*btf, function);
    if (!signature) {
      constexpr char kReason[] = "fentry needs a name of its own in BTF; method kprobe does not";
      // If the method is automatic, fail here so that kprobes are used instead of skipping a
      // function.
      if (setup_.request.method != CallRequest::kFentry) {
        return Unsupported("{}: {}", function.name, kReason);
      }
      plan.Refuse(i, kReason);
      continue;
    }
    if (!function.module.empty() && !modules_.contains(function.module)) {
      ASSIGN_OR_RETURN(modules_[function.module], OpenModuleBtf(function.module));
    }
    targets_.push_back({signature->btf_id,
                        function.module.empty() ? 0 : modules_[function.module].get(),
                        signature->argument_slots});
  }
  RETURN_IF_ERROR(plan.Prune());
  const SourceContext& context = setup_.context;
  ASSIGN_OR_RETURN(fds_,
                   context.quotas.Acquire(context.caller, Resource::kFds, 4 * targets_.size()));
  ASSIGN_OR_RETURN(programs_, CallPrograms::Load(
                                  setup_, {true, context.target.kind != Target::kHost}, targets_));
  return LoadFentryHooks();
}

Status KernelAttachment::LoadFentryHooks() {
  hooks_.clear();
  for (uint32_t i = 0; i < targets_.size(); ++i) {
    for (const CallPrograms::Program kind : {CallPrograms::kFexit, CallPrograms::kFentry}) {
      StatusOr<Fd> program = programs_->Instance(kind, i, targets_[i]);
      if (!program.ok()) return NoFentry(i, program.status());
      hooks_.push_back({*std::move(program), kind == CallPrograms::kFentry, nullptr, i});
    }
  }
  return OkStatus();
}

Status KernelAttachment::LoadKprobes() {
  ASSIGN_OR_RETURN(probes_, DefineKernelProbes(setup_.plan, !setup_.request.count_only, NoFetches));
  ASSIGN_OR_RETURN(
      programs_, CallPrograms::Load(setup_, {false, setup_.context.target.kind != Target::kHost}));
  const std::vector<PlannedFunction>& functions = setup_.plan.functions;
  for (size_t i = 0; i < functions.size(); ++i) {
    for (const int skew : HostConventions().kprobe_skews) {
      RETURN_IF_ERROR(
          programs_->AddSite(functions[i].address + skew, {static_cast<uint16_t>(i), true}));
    }
  }
  for (const ProbeDefinition* probe : probes_.All()) {
    const bool is_entry = probe == &*probes_.entries;
    ASSIGN_OR_RETURN(Fd program, programs_->Instance(
                                     is_entry ? CallPrograms::kHit : CallPrograms::kReturn, 0, {}));
    hooks_.push_back({std::move(program), is_entry, probe});
  }
  return OkStatus();
}

}  // namespace

StatusOr<std::unique_ptr<BpfAttachment>> AttachToKernelFunctions(CallSetup& setup,
                                                                 bool use_fentry) {
  auto attachment = std::make_unique<KernelAttachment>(setup);
  RETURN_IF_ERROR(use_fentry ? attachment->LoadFentries() : attachment->LoadKprobes());
  // Attach now, while another method can still be tried if the kernel refuses.
  RETURN_IF_ERROR(attachment->Start());
  return attachment;
}

}  // namespace tracerd::sources::latency
