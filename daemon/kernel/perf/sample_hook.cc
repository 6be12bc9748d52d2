#include "daemon/kernel/perf/sample_hook.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <sys/ioctl.h>

#include "bpf/kernel_offsets.h"
#include "bpf/sample_hook.h"
#include "bpf/sample_hook.skel.h"
#include "daemon/kernel/bpf/kernel_offsets.h"
#include "daemon/kernel/bpf/libbpf_log.h"
#include "daemon/kernel/bpf/other_programs.h"
#include "daemon/kernel/perf/perf_reader.h"
#include "lib/perf/perf_attr.h"

namespace tracerd::inline perf {
namespace {

bool TakesUserStacks(const perf_event_attr& attr) {
  return (attr.sample_type & PERF_SAMPLE_STACK_USER) ||
         ((attr.sample_type & PERF_SAMPLE_CALLCHAIN) && !attr.exclude_callchain_user);
}

// Only x86-64 has one, and a program can find it from Linux 5.15.
bool CanCopyRedZone() {
#if defined(__x86_64__)
  static const bool can =
      libbpf_probe_bpf_helper(BPF_PROG_TYPE_PERF_EVENT, BPF_FUNC_task_pt_regs, nullptr) == 1;
  return can;
#else
  return false;
#endif
}

// Its records start as the samples do, so that the reader finds the same fields in both.
perf_event_attr MakeOutputAttr(const perf_event_attr& sampled) {
  perf_event_attr attr = MakeDummyAttr();
  attr.config = PERF_COUNT_SW_BPF_OUTPUT;
  attr.disabled = false;
  attr.sample_period = 1;
  attr.sample_id_all = true;
  attr.sample_type = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_RAW |
                     (sampled.sample_type & PERF_SAMPLE_IP);
  return attr;
}

// It is not inherited: from Linux 6.10 a child's copy of an event detaches the program when it
// closes.
perf_event_attr MakeHolderAttr(const perf_event_attr& sampled) {
  perf_event_attr attr = MakePerfAttr(PERF_TYPE_TRACEPOINT, sampled.config);
  attr.disabled = true;
  // This keeps a uprobe's breakpoints out of the program that runs until the exec.
  attr.enable_on_exec = sampled.enable_on_exec;
  return attr;
}

Status Chain(int array, const Fd& program) {
  const int first = 0, fd = program.get();
  const int error = bpf_map_update_elem(array, &first, &fd, BPF_ANY);
  return error == 0 ? OkStatus() : ErrnoError(-error, "cannot chain two BPF programs");
}

}  // namespace

std::optional<SampleHook::Place> SampleHook::PlaceOf(const PerfEventRequest& event) {
  if (!TakesUserStacks(event.attr)) return std::nullopt;
  if (event.is_uprobe) return kUprobe;
  if (event.attr.type != PERF_TYPE_TRACEPOINT) return kSamplingEvent;
  if (event.name.starts_with("kprobe:") || event.name.starts_with("kretprobe:"))
    return std::nullopt;
  return event.name.starts_with("syscalls:") ? kSystemCall : kTracepoint;
}

std::shared_ptr<SampleHook> SampleHook::Create(std::vector<PerfEventRequest>& events) {
  const auto hook = std::make_shared<SampleHook>();
  bool copies_stacks = false;
  for (const PerfEventRequest& event : events) {
    if (const std::optional<Place> place = PlaceOf(event)) hook->places_[*place] = true;
    const perf_event_attr& attr = event.attr;
    hook->skips_periods_ |=
        IsClock(attr) && (attr.exclude_user || attr.exclude_kernel || attr.exclude_idle);
    copies_stacks |= (attr.sample_type & PERF_SAMPLE_STACK_USER) != 0;
  }
  if (std::ranges::count(hook->places_, true) == 0) return nullptr;
  hook->failure_ = hook->Load(copies_stacks);
  if (!hook->failure_.ok()) return hook;

  hook->output_attr_ = MakeOutputAttr(events.front().attr);
  for (PerfEventRequest& event : events) {
    event.attr.sample_type |= PERF_SAMPLE_IDENTIFIER;
    const std::optional<Place> place = PlaceOf(event);
    if (place) event.hook = hook.get();
    if (place == kSamplingEvent)
      event.program = bpf_program__fd(hook->object_->progs.tracerd_sample);
  }
  return hook;
}

SampleHook::~SampleHook() { sample_hook_bpf__destroy(object_); }

Status SampleHook::Load(bool copies_stacks) {
  RouteLibbpfLog();
  object_ = sample_hook_bpf__open();
  if (object_ == nullptr) return ErrnoError(errno, "cannot open a BPF program");
  bpf_program__set_autoload(object_->progs.tracerd_sample, Serves(kSamplingEvent));
  object_->rodata->copies_red_zone = copies_stacks && CanCopyRedZone();
  const int error = sample_hook_bpf__load(object_);
  return error == 0 ? OkStatus() : ErrnoError(-error, "the daemon cannot load BPF programs");
}

int SampleHook::outputs_fd() const {
  return object_ != nullptr ? bpf_map__fd(object_->maps.outputs) : -1;
}

Status SampleHook::ServeRawSystemCalls(int next_program, int ring) {
  ASSIGN_OR_RETURN(after_call_, Duplicate(next_program));
  ASSIGN_OR_RETURN(call_ring_, Duplicate(ring));
  places_[kRawSystemCall] = true;
  return OkStatus();
}

// The map keeps the event open, so it takes no fd. It fails for a CPU that is offline.
void SampleHook::OpenOutput(uint32_t cpu, const PerfRing& ring) {
  if (!failure_.ok()) return;
  const StatusOr<Fd> event = OpenPerfEvent(output_attr_, {.cpu = static_cast<int>(cpu)}, "output");
  if (!event.ok() || !ring.Receive(event->get()).ok()) return;
  if (cpu >= ids_.size()) ids_.resize(cpu + 1);
  const int fd = event->get();
  if (ioctl(fd, PERF_EVENT_IOC_ID, &ids_[cpu]) == 0) {
    bpf_map_update_elem(outputs_fd(), &cpu, &fd, BPF_ANY);
  }
}

// A timer that fires late also skips periods, as it often does in a virtual machine. So they count
// as loss only while there is a program that could be the cause.
bool SampleHook::WatchForDrops(bool is_behind_filter) {
  if (!failure_.ok() || !Serves(kSamplingEvent)) return false;
  auto& shared = *object_->bss;
  if (shared.drop_offsets.event_count != 0 ||
      !OtherProgramsMayDropSamples(harmless_programs_up_to_))
    return false;
  if (skips_periods_) return true;
  const StatusOr<kernel_offsets> offsets = FindKernelOffsets();
  if (!offsets.ok()) return true;
  shared.is_behind_filter = is_behind_filter;
  shared.drop_offsets.task_waits = offsets->task_waits;
  shared.drop_offsets.task_preemptions = offsets->task_preemptions;
  __atomic_store_n(&shared.drop_offsets.event_count, offsets->event_count, __ATOMIC_RELEASE);
  return false;
}

uint64_t SampleHook::TakeDropped(uint32_t cpu) {
  if (!failure_.ok()) return 0;
  return __atomic_exchange_n(&object_->bss->dropped[cpu % DROP_COUNTERS], 0, __ATOMIC_RELAXED);
}

Status SampleHook::PassUprobeProgramTo(int array) {
  const absl::MutexLock lock(&mutex_);
  ASSIGN_OR_RETURN(uprobe_array_, Duplicate(array));
  return OkStatus();
}

Status SampleHook::Attach(Offered& offered) {
  const int program = programs_[offered.place].get();
  if (offered.place != kTracepoint) {
    if (ioctl(offered.holder.get(), PERF_EVENT_IOC_SET_BPF, program) == 0) return OkStatus();
    return ErrnoError(errno, "cannot attach a BPF program to an event");
  }
  // A tracepoint calls its users in the order in which they came, and the event is open already.
  const int link = bpf_raw_tracepoint_open(offered.name.c_str(), program);
  if (link < 0) return ErrnoError(-link, "cannot attach a BPF program to {}", offered.name);
  offered.holder = Fd(link);
  return OkStatus();
}

Status SampleHook::SetProgram(Place place, Fd program) {
  if (place == kSamplingEvent) return Chain(bpf_map__fd(object_->maps.next_program), program);
  if (place == kRawSystemCall) return Chain(after_call_.get(), program);
  const absl::MutexLock lock(&mutex_);
  if (place == kUprobe && uprobe_array_.valid()) return Chain(uprobe_array_.get(), program);
  programs_[place] = std::move(program);
  Status status;
  for (auto& [event, offered] : offered_) {
    if (offered.place == place) status.Update(Attach(offered));
  }
  return status;
}

std::shared_ptr<void> SampleHook::Offer(const PerfEventRequest& event, uint32_t set,
                                        PerfPlace where) {
  const Place place = PlaceOf(event).value_or(kSamplingEvent);
  if (place == kSamplingEvent) return nullptr;
  const TraceEvent key(event.attr.config, set);
  const absl::MutexLock lock(&mutex_);
  if (offered_.contains(key)) return nullptr;
  Offered offered{place, event.name.substr(event.name.find(':') + 1)};
  if (place != kTracepoint) {
    StatusOr<Fd> holder = OpenPerfEvent(MakeHolderAttr(event.attr), where, event.name);
    if (!holder.ok()) return nullptr;
    offered.holder = *std::move(holder);
  }
  const auto entry = offered_.emplace(key, std::move(offered)).first;
  if (programs_[place].valid()) Attach(entry->second).IgnoreError();
  return {nullptr, [self = shared_from_this(), key](void*) {
            const absl::MutexLock lock(&self->mutex_);
            self->offered_.erase(key);
          }};
}

}  // namespace tracerd::inline perf
