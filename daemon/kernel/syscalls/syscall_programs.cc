#include "daemon/kernel/syscalls/syscall_programs.h"

#include <bpf/libbpf.h>

#include <bit>

#include "bpf/syscalls.skel.h"
#include "daemon/host/cpus.h"
#include "daemon/host/proc.h"
#include "daemon/kernel/bpf/libbpf_calls.h"
#include "daemon/kernel/bpf/libbpf_log.h"
#include "daemon/kernel/bpf/record_channel.h"
#include "daemon/kernel/bpf/refusal.h"
#include "daemon/kernel/bpf/relocation_types.h"
#include "daemon/kernel/syscalls/record_ring.h"
#include "daemon/policy/permissions.h"

namespace tracerd::inline kernel_syscalls {
namespace {

constexpr uint64_t kDefaultRingBytes = 16 * kMiB;
constexpr uint64_t kSparseRingBytes = 2 * kMiB;
// It holds the largest record twice.
constexpr uint64_t kMinRingBytes = 64 * kKiB;
constexpr uint64_t kMaxRingBytes = kGiB;
// Further threads' calls have no duration.
constexpr uint32_t kMaxThreads = 32768;
constexpr uint64_t kThreadBytes = 144;
constexpr uint64_t kDraftsBytes = 64 * kKiB;
// The maps, the programs, their links and their BTF.
constexpr uint64_t kFds = 17;
constexpr uint32_t kMaxProcessTotals = 65536;
constexpr uint64_t kProcessTotalBytes = 112;

bool AnyPlanHas(const SyscallRequest& request, syscall_action action) {
  return std::ranges::any_of(request.plans,
                             [&](const syscall_plan& plan) { return plan.actions & action; });
}

template <typename Key, typename Value>
std::vector<Value> ReadValues(const bpf_map* map, size_t values_per_key = 1) {
  constexpr uint32_t kBatch = 256;
  std::vector<Key> keys(kBatch);
  std::vector<Value> values;
  uint64_t position = 0;
  for (int error = 0, round = 0; error == 0; ++round) {
    const size_t before = values.size();
    values.resize(before + kBatch * values_per_key);
    uint32_t count = kBatch;
    error = bpf_map_lookup_batch(bpf_map__fd(map), round == 0 ? nullptr : &position, &position,
                                 keys.data(), &values[before], &count, nullptr);
    values.resize(before + (error == 0 || error == -ENOENT ? count * values_per_key : 0));
  }
  return values;
}

}  // namespace

void SyscallRequest::Add(const Syscall& call, uint8_t actions,
                         std::span<const syscall_capture> captures) {
  syscall_plan& plan = plans[call.slot];
  plan.actions |= actions;
  if ((actions & SYSCALL_PAIR) && call.forks()) plan.actions |= SYSCALL_FORKS;
  for (const syscall_capture& capture : captures) {
    if (plan.captures == SYSCALL_MAX_CAPTURES) break;
    plan.capture[plan.captures++] = capture;
    if (capture.time == CAPTURE_AT_ENTRY) plan.actions |= SYSCALL_HAS_ENTRY_CAPTURES;
  }
}

StatusOr<std::unique_ptr<SyscallPrograms>> SyscallPrograms::Load(const SourceContext& context,
                                                                 const SyscallRequest& request) {
  if (!context.target.per_task()) {
    RETURN_IF_ERROR(RequirePermission(context.caller, &Permissions::see_other_tasks,
                                      "a target other than processes or threads"));
  }
  RouteLibbpfLog();
  std::unique_ptr<SyscallPrograms> programs(new SyscallPrograms);
  ASSIGN_OR_RETURN(programs->filter_, TargetFilter::Create(context));
  ASSIGN_OR_RETURN(programs->fds_, context.quotas.Acquire(context.caller, Resource::kFds, kFds));
  const RelocationTypes types;
  syscalls_bpf* const object = programs->object_ = syscalls_bpf__open_opts(types.options());
  if (object == nullptr) return ErrnoError(errno, "cannot open the BPF programs for system calls");
  RETURN_IF_ERROR(types.Prepare(object->obj));
  RETURN_IF_ERROR(programs->SizeMaps(context, request));
  RETURN_IF_ERROR(programs->filter_->ShareWith(object->obj));

  syscall_settings& settings = object->rodata->settings;
  settings.failed = request.failed;
  settings.slower_than_ns = request.slower_than_ns;
  settings.by_process = request.by_process;
  settings.stack = request.stacks;
  settings.captures = std::ranges::any_of(request.plans, &syscall_plan::captures);
  settings.wake_at_bytes = programs->ring_bytes_ / RecordRing::kWakeupShare;
  for (const uint32_t cpu : context.target.cpus) {
    settings.some_cpus = true;
    if (cpu < SYSCALL_MAX_CPUS) settings.cpus[cpu / 64] |= uint64_t{1} << cpu % 64;
  }
  // An exit also brings what could not be copied at the entry, and tells of an exec that has ended
  // the caller's access.
  const bool needs_exits = AnyPlanHas(request, SYSCALL_SEND_EXIT) ||
                           AnyPlanHas(request, SYSCALL_PAIR) ||
                           AnyPlanHas(request, SYSCALL_COUNT) || settings.captures ||
                           !PermissionsOf(context.caller).see_other_tasks;
  bpf_program__set_autoload(object->progs.tracerd_leave, needs_exits);
  for (const Syscall& call : AllSyscalls()) {
    syscall_plan& plan = object->bss->plans[call.slot] = request.plans[call.slot];
    // Selected or not, an exec may end the caller's access.
    if (needs_exits && call.executes()) plan.actions |= SYSCALL_EXECUTES;
  }
  if (const int error = syscalls_bpf__load(object); error != 0) {
    return RefusalOf("the BPF programs for system calls", -error, "5.17");
  }
  RETURN_IF_ERROR(programs->filter_->Follow());
  // After the filter's programs, since it is closed before them; see links.h.
  ASSIGN_OR_RETURN(programs->exit_watch_, AttachToRawTracepoint(object->progs.tracerd_gone));
  return programs;
}

SyscallPrograms::~SyscallPrograms() { syscalls_bpf__destroy(object_); }

Status SyscallPrograms::SizeMaps(const SourceContext& context, const SyscallRequest& request) {
  const bool counts = AnyPlanHas(request, SYSCALL_COUNT);
  const uint32_t totals = counts ? SYSCALL_SLOTS : 1;
  const uint32_t process_totals = request.by_process ? kMaxProcessTotals : 1;
  const uint64_t map_bytes =
      process_totals * kProcessTotalBytes + kMaxThreads * kThreadBytes +
      PossibleCpus().size() * (kDraftsBytes + totals * sizeof(syscall_total));
  uint64_t asked_bytes = 0;
  for (const uint32_t cpu : context.Cpus()) asked_bytes += context.BufferBytes(cpu, 0, 0, 0);
  if (counts) {
    ring_bytes_ = kMinRingBytes;
  } else if (asked_bytes != 0 && !request.is_sparse) {
    ring_bytes_ = std::bit_ceil(std::clamp(asked_bytes, kMinRingBytes, kMaxRingBytes));
  } else {
    // A default size leaves most of the quota to the session's other parts.
    const uint64_t spare_bytes = context.quotas.Available(context.caller, Resource::kBuffer) / 4;
    ring_bytes_ = std::bit_floor(std::clamp(
        spare_bytes, kMinRingBytes, request.is_sparse ? kSparseRingBytes : kDefaultRingBytes));
  }
  // The ring is never more than kMaxRingBytes, but a wish for more is still held to the quota.
  const uint64_t charged_bytes = std::max(ring_bytes_, request.is_sparse ? 0 : asked_bytes);
  ASSIGN_OR_RETURN(memory_, context.quotas.Acquire(context.caller, Resource::kBuffer,
                                                   charged_bytes + map_bytes));
  bpf_map__set_max_entries(object_->maps.records, ring_bytes_);
  bpf_map__set_max_entries(object_->maps.entries, kMaxThreads);
  bpf_map__set_max_entries(object_->maps.totals, totals);
  bpf_map__set_max_entries(object_->maps.process_totals, process_totals);
  return OkStatus();
}

Status SyscallPrograms::Attach() {
  if (!links_.empty()) return OkStatus();
  // Entries from before a pause are out of date.
  const int entries = bpf_map__fd(object_->maps.entries);
  for (uint64_t task = 0; bpf_map_get_next_key(entries, nullptr, &task) == 0;) {
    bpf_map_delete_elem(entries, &task);
  }
  object_->bss->state.started_ns = NowNs();
  // The exit's comes first, so that no entry is kept whose exit is missed.
  if (bpf_program__autoload(object_->progs.tracerd_leave)) {
    RETURN_IF_ERROR(links_.Add(AttachToRawTracepoint(object_->progs.tracerd_leave)));
  }
  return links_.Add(AttachToRawTracepoint(object_->progs.tracerd_enter));
}

int SyscallPrograms::ring_fd() const { return bpf_map__fd(object_->maps.records); }

int SyscallPrograms::next_program_fd() const { return bpf_map__fd(object_->maps.next_program); }

uint64_t SyscallPrograms::lost() const {
  return __atomic_load_n(&object_->bss->state.lost, __ATOMIC_RELAXED);
}

uint64_t SyscallPrograms::CountGaps() const {
  uint64_t gaps = filter_->unfollowed();
  // The kernel skips a program on a CPU where it has been preempted.
  for (const bpf_program* program : {object_->progs.tracerd_leave, object_->progs.tracerd_enter}) {
    if (bpf_prog_info info{}; ReadBpfInfo(bpf_program__fd(program), info)) {
      gaps += info.recursion_misses;
    }
  }
  return gaps;
}

std::vector<syscall_entry> SyscallPrograms::ReadEntries() const {
  return ReadValues<uint64_t, syscall_entry>(object_->maps.entries);
}

std::vector<syscall_total> SyscallPrograms::ReadTotals() const {
  const size_t cpus = libbpf_num_possible_cpus();
  std::vector<syscall_total> sums(SYSCALL_SLOTS);
  size_t index = 0;
  for (const syscall_total& part :
       ReadValues<uint32_t, syscall_total>(object_->maps.totals, cpus)) {
    syscall_total& sum = sums[index++ / cpus];
    sum.calls += part.calls;
    sum.errors += part.errors;
    sum.ns += part.ns;
  }
  return sums;
}

std::vector<std::pair<syscall_total_key, syscall_total>> SyscallPrograms::TakeProcessTotals() {
  const int map = bpf_map__fd(object_->maps.process_totals);
  std::vector<syscall_total_key> keys;
  for (syscall_total_key key{};
       keys.size() < kMaxProcessTotals &&
       bpf_map_get_next_key(map, keys.empty() ? nullptr : &keys.back(), &key) == 0;) {
    keys.push_back(key);
  }
  std::vector<std::pair<syscall_total_key, syscall_total>> news;
  for (const syscall_total_key& key : keys) {
    // Asked before the total is read, which is then known to be the last.
    const bool has_gone = !TaskExists(static_cast<pid_t>(key.pid));
    syscall_total now{};
    if (bpf_map_lookup_elem(map, &key, &now) != 0) continue;
    const syscall_total before = std::exchange(taken_[{key.pid, key.slot}], now);
    if (now.calls != before.calls || now.errors != before.errors || now.ns != before.ns) {
      news.push_back(
          {key, {now.calls - before.calls, now.errors - before.errors, now.ns - before.ns}});
    }
    if (!has_gone) continue;
    bpf_map_delete_elem(map, &key);
    taken_.erase({key.pid, key.slot});
  }
  return news;
}

}  // namespace tracerd::inline kernel_syscalls
