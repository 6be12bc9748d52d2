#include "daemon/kernel/waits/wait_programs.h"

#include <bpf/libbpf.h>

#include <bit>
#include <vector>

#include "bpf/waits.skel.h"
#include "daemon/host/cgroups.h"
#include "daemon/host/cpus.h"
#include "daemon/host/identity.h"
#include "daemon/kernel/bpf/iterator.h"
#include "daemon/kernel/bpf/libbpf_calls.h"
#include "daemon/kernel/bpf/libbpf_log.h"
#include "daemon/kernel/bpf/refusal.h"
#include "daemon/kernel/bpf/relocation_types.h"
#include "daemon/kernel/syscalls/record_ring.h"
#include "daemon/kernel/syscalls/syscall_table.h"
#include "daemon/kernel/waits/wait_calls.h"
#include "daemon/policy/permissions.h"
#include "lib/base/units.h"

namespace tracerd::inline kernel_waits {
namespace {

constexpr uint64_t kDefaultRingBytes = 16 * kMiB;
constexpr uint64_t kStacklessRingBytes = 2 * kMiB;
constexpr uint64_t kMinRingBytes = 512 * kKiB;
constexpr uint64_t kMaxRingBytes = kGiB;
constexpr uint32_t kMaxThreads = 32768;
// An entry's key, its links and its bucket.
constexpr uint64_t kThreadBytes = sizeof(wait_thread) + 80;
constexpr uint32_t kDraftsPerCpu = 3;
// The maps, the programs, their links and their BTF.
constexpr uint64_t kFds = 64;

struct Attachment {
  bpf_program* program;
  // Null for a program that was loaded for its tracepoint.
  const char* tracepoint;
  bool is_wanted;
  // The kernel may be built without it.
  bool is_optional = false;
};

// A tracepoint calls its programs in the order in which they were attached.
std::vector<Attachment> AttachmentsOf(const waits_bpf& object) {
  const auto& programs = object.progs;
  const bool blames = object.rodata->settings.blames, lists = object.rodata->settings.lists_waits;
  const bool sees_resumptions = object.rodata->settings.sees_resumptions;
  return {{programs.tracerd_switch, nullptr, true},
          {programs.tracerd_stack, "sched_switch", lists},
          {programs.tracerd_waking, nullptr, blames},
          {programs.tracerd_stack, "sched_waking", lists && blames},
          // The second slows every system call on the host.
          {programs.tracerd_resumed, sees_resumptions ? "sched_exit_tp" : "sys_exit", lists},
          {programs.tracerd_born, nullptr, true},
          {programs.tracerd_execed, "sched_process_exec", true},
          {programs.tracerd_named, "task_rename", true},
          {programs.tracerd_exiting, "sched_process_exit", blames},
          {programs.tracerd_timed, "hrtimer_expire_exit", blames},
          {programs.tracerd_timer, "hrtimer_expire_entry", blames},
          {programs.tracerd_irq_end, "irq_handler_exit", blames},
          {programs.tracerd_irq, "irq_handler_entry", blames},
          {programs.tracerd_softend, "softirq_exit", blames},
          {programs.tracerd_soft, "softirq_entry", blames},
          {programs.tracerd_sent, "netif_rx", blames && lists, true},
          {programs.tracerd_packet, "netif_receive_skb", blames && lists, true},
          {programs.tracerd_segment, "tcp_probe", blames && lists, true},
          {programs.tracerd_freed, "mm_vmscan_direct_reclaim_end", blames},
          {programs.tracerd_freed, "mm_vmscan_memcg_reclaim_end", blames, true},
          {programs.tracerd_reclaim, "mm_vmscan_direct_reclaim_begin", blames},
          {programs.tracerd_reclaim, "mm_vmscan_memcg_reclaim_begin", blames, true}};
}

void ChoosePrograms(const waits_bpf& object) {
  const std::vector<Attachment> attachments = AttachmentsOf(object);
  for (const Attachment& each : attachments) bpf_program__set_autoload(each.program, false);
  for (const Attachment& each : attachments) {
    if (each.is_wanted) bpf_program__set_autoload(each.program, true);
  }
}

}  // namespace

StatusOr<std::unique_ptr<WaitPrograms>> WaitPrograms::Load(const SourceContext& context,
                                                           wait_settings settings) {
  if (!context.target.per_task()) {
    RETURN_IF_ERROR(RequirePermission(context.caller, &Permissions::see_other_tasks,
                                      "a target other than processes or threads"));
  }
  RouteLibbpfLog();
  std::unique_ptr<WaitPrograms> programs(new WaitPrograms);
  Quotas& quotas = context.quotas;
  ASSIGN_OR_RETURN(programs->sample_rate_,
                   quotas.Acquire(context.caller, Resource::kSampleRate, 4 * kHostWideProgramRate));
  ASSIGN_OR_RETURN(programs->fds_, quotas.Acquire(context.caller, Resource::kFds, kFds));
  ASSIGN_OR_RETURN(programs->filter_, TargetFilter::Create(context));
  const RelocationTypes types;
  waits_bpf* const object = programs->object_ = waits_bpf__open_opts(types.options());
  if (object == nullptr) return ErrnoError(errno, "cannot open the BPF programs for waits");
  RETURN_IF_ERROR(types.Prepare(object->obj));
  RETURN_IF_ERROR(programs->SizeMaps(context, settings));
  RETURN_IF_ERROR(programs->filter_->ShareWith(object->obj));

  settings.wake_at_bytes = programs->ring_bytes_ / RecordRing::kWakeupShare;
  settings.cgroup_id = CgroupId(context.target.cgroup.get());
  settings.sees_resumptions = !KernelIsBefore("6.16");
  object->rodata->settings = settings;
  for (const Syscall& call : AllSyscalls()) {
    object->bss->calls[call.slot] = WaitCallNamed(call.native_name);
  }
  ChoosePrograms(*object);
  if (const int error = waits_bpf__load(object); error != 0) {
    return RefusalOf("the BPF programs for waits", -error, "5.17");
  }
  ASSIGN_OR_RETURN(programs->iterator_,
                   LinkIterator(bpf_program__fd(object->progs.tracerd_threads)));
  RETURN_IF_ERROR(programs->filter_->Follow());
  return programs;
}

WaitPrograms::~WaitPrograms() { waits_bpf__destroy(object_); }

Status WaitPrograms::SizeMaps(const SourceContext& context, const wait_settings& settings) {
  uint64_t asked_bytes = 0;
  for (const uint32_t cpu : context.Cpus()) asked_bytes += context.BufferBytes(cpu, 0, 0, 0);
  // A default size leaves most of the quota to the session's other parts.
  const uint64_t spare_bytes = context.quotas.Available(context.caller, Resource::kBuffer) / 4;
  const uint64_t default_bytes = settings.lists_waits ? kDefaultRingBytes : kStacklessRingBytes;
  ring_bytes_ = asked_bytes != 0
                    ? std::bit_ceil(std::clamp(asked_bytes, kMinRingBytes, kMaxRingBytes))
                    : std::bit_floor(std::clamp(spare_bytes, kMinRingBytes, default_bytes));
  const auto& maps = object_->maps;
  const uint32_t drafts = settings.lists_waits ? (PossibleCpus().back() + 1) * kDraftsPerCpu : 1;
  const uint64_t bytes = std::max(ring_bytes_, asked_bytes) + kMaxThreads * kThreadBytes +
                         uint64_t{drafts} * bpf_map__value_size(maps.drafts);
  ASSIGN_OR_RETURN(memory_, context.quotas.Acquire(context.caller, Resource::kBuffer, bytes));
  bpf_map__set_max_entries(maps.records, ring_bytes_);
  bpf_map__set_max_entries(maps.threads, kMaxThreads);
  bpf_map__set_max_entries(maps.drafts, drafts);
  return OkStatus();
}

Status WaitPrograms::Attach() {
  if (is_recording()) return OkStatus();
  const int threads = bpf_map__fd(object_->maps.threads);
  for (uint64_t task = 0; bpf_map_get_next_key(threads, nullptr, &task) == 0;) {
    bpf_map_delete_elem(threads, &task);
  }
  links_.Clear();
  for (const Attachment& each : AttachmentsOf(*object_)) {
    if (!each.is_wanted) continue;
    const int link = bpf_raw_tracepoint_open(each.tracepoint, bpf_program__fd(each.program));
    if (link == -ENOENT && each.is_optional) continue;
    RETURN_IF_ERROR(
        links_.Add(link >= 0 ? StatusOr<Fd>(Fd(link))
                             : ErrnoError(-link, "cannot attach the BPF programs for waits")));
  }
  __atomic_store_n(&object_->bss->shared.is_recording, 1, __ATOMIC_SEQ_CST);
  return OkStatus();
}

bool WaitPrograms::is_recording() const { return object_->bss->shared.is_recording != 0; }

void WaitPrograms::StopRecording() {
  __atomic_store_n(&object_->bss->shared.is_recording, 0, __ATOMIC_SEQ_CST);
}

StatusOr<std::string> WaitPrograms::ListThreads(bool open_waits) const {
  object_->bss->shared.wants_open_waits = open_waits;
  return RunIterator(iterator_);
}

int WaitPrograms::ring_fd() const { return bpf_map__fd(object_->maps.records); }

int WaitPrograms::next_program_fd() const { return bpf_map__fd(object_->maps.next_program); }

uint64_t WaitPrograms::lost() const {
  return __atomic_load_n(&object_->bss->shared.lost, __ATOMIC_RELAXED);
}

uint64_t WaitPrograms::untracked() const {
  return filter_->unfollowed() + __atomic_load_n(&object_->bss->shared.untracked, __ATOMIC_RELAXED);
}

}  // namespace tracerd::inline kernel_waits
