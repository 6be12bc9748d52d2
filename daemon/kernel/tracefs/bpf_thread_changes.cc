#include "daemon/kernel/tracefs/bpf_thread_changes.h"

#include <bpf/libbpf.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstring>
#include <utility>

// The skeleton uses its types.
#include "bpf/thread_changes.h"
//
#include "bpf/thread_changes.skel.h"
#include "daemon/host/cpus.h"
#include "daemon/host/proc.h"
#include "daemon/kernel/bpf/libbpf_calls.h"
#include "daemon/kernel/bpf/libbpf_log.h"
#include "daemon/kernel/bpf/record_channel.h"
#include "daemon/kernel/bpf/relocation_types.h"
#include "daemon/kernel/bpf/ring_wakeup.h"
#include "daemon/policy/permissions.h"
#include "daemon/tasks/target_processes.h"
#include "lib/base/clock.h"
#include "lib/base/units.h"

namespace tracerd::inline tracefs {
namespace {

// The maps, the programs, their links, their BTF and two epolls.
constexpr uint64_t kFds = 13;
// An instance takes fewer, so it is the better choice for a caller who is short of them.
constexpr uint64_t kFdsLeftToSources = 256;
constexpr uint32_t kMaxFollowed = 32768;
constexpr uint64_t kRingBytesPerCpu = 256 * kKiB;
constexpr uint64_t kMaxRingBytes = 16 * kMiB;
constexpr uint64_t kMissCheckPeriodNs = 500 * kMillisecond;
constexpr int kMaxWaitsForWriter = 200;

ThreadChange::Kind KindOf(const thread_change_record& record) {
  switch (record.kind) {
    case CHANGE_NEW_PROCESS:
      return ThreadChange::kNewProcess;
    case CHANGE_NEW_THREAD:
      return ThreadChange::kNewThread;
    case CHANGE_RENAME:
      return ThreadChange::kRename;
    default:
      return ThreadChange::kExit;
  }
}

class BpfThreadChanges final : public ThreadChanges {
 public:
  ~BpfThreadChanges() override {
    ring_buffer__free(ring_);
    thread_changes_bpf__destroy(object_);
  }

  Status Load(const SourceContext& context, bool follow_forks) {
    const Target& target = context.target;
    const uint64_t ring_bytes =
        std::bit_floor(std::min(OnlineCpus().size() * kRingBytesPerCpu, kMaxRingBytes));
    ASSIGN_OR_RETURN(memory_,
                     context.quotas.Acquire(context.caller, Resource::kBuffer, ring_bytes));
    ASSIGN_OR_RETURN(fds_, context.quotas.Acquire(context.caller, Resource::kFds, kFds));
    ring_records_ = ring_bytes / sizeof(thread_change_record);
    RouteLibbpfLog();
    const RelocationTypes types;
    object_ = thread_changes_bpf__open_opts(types.options());
    if (object_ == nullptr) return ErrnoError(errno, "cannot open the BPF programs for tasks");
    RETURN_IF_ERROR(types.Prepare(object_->obj));
    thread_change_settings& settings = object_->rodata->settings;
    settings.wake_at_bytes = ring_bytes / 4;
    settings.only_followed = target.per_task();
    settings.follows_forks = follow_forks && target.kind != Target::kThreads;
    bpf_map__set_max_entries(object_->maps.changes, ring_bytes);
    bpf_map__set_max_entries(object_->maps.followed, target.per_task() ? kMaxFollowed : 1);
    int error = thread_changes_bpf__load(object_);
    if (error == 0) error = thread_changes_bpf__attach(object_);
    if (error != 0) return ErrnoError(-error, "the kernel refuses the BPF programs for tasks");
    RETURN_IF_ERROR(OpenRing());
    if (!target.per_task()) return OkStatus();
    return ForEachTargetProcess(context.caller, target, [&](pid_t id) {
      const bool is_thread = target.kind == Target::kThreads;
      return Follow(is_thread ? ReadTaskStatus(id).value_or(TaskStatus{.pid = id}).pid : id);
    });
  }

  Status Start() override {
    __atomic_store_n(&object_->bss->state.is_on, 1, __ATOMIC_SEQ_CST);
    return OkStatus();
  }

  void AddWakeups(std::vector<int>& fds) const override { fds.push_back(wakeup_.fd()); }

  Status Collect(uint64_t now_ns, std::deque<ThreadChange>& changes) override {
    changes_ = &changes;
    wakeup_.Clear();
    thread_change_state& state = object_->bss->state;
    const uint64_t sent = __atomic_load_n(&state.sent, __ATOMIC_ACQUIRE);
    max_taken_ = sent + ring_records_;
    ring_buffer__consume(ring_);
    // A CPU that is stopped in the middle of a record holds up the other CPUs' later ones.
    for (int waits = 0; taken_ < sent && waits < kMaxWaitsForWriter; ++waits) {
      usleep(1000);
      ring_buffer__consume(ring_);
    }
    if (now_ns >= next_miss_check_ns_) {
      next_miss_check_ns_ = now_ns + kMissCheckPeriodNs;
      misses_ = CountMisses();
    }
    const uint64_t lost = misses_ + __atomic_load_n(&state.lost, __ATOMIC_ACQUIRE);
    if (lost == std::exchange(reported_lost_, lost)) return OkStatus();
    // A full ring drops the newest changes, so the names are out of date from then on.
    const uint64_t full_ns = __atomic_exchange_n(&state.full_since_ns, 0, __ATOMIC_RELAXED);
    Insert({ThreadChange::kLoss, full_ns != 0 ? full_ns : now_ns, 0, 0, ""});
    return OkStatus();
  }

 private:
  Status OpenRing() {
    const int ring_fd = bpf_map__fd(object_->maps.changes);
    ring_ = ring_buffer__new(ring_fd, OnRecord, this, nullptr);
    if (ring_ == nullptr) return ErrnoError(errno, "cannot map the buffer for tasks");
    return wakeup_.Watch(ring_fd);
  }

  Status Follow(pid_t pid) const {
    const int followed = bpf_map__fd(object_->maps.followed);
    if (bpf_map_update_elem(followed, &pid, &pid, BPF_ANY) == 0) return OkStatus();
    return ErrnoError(errno, "cannot tell the BPF programs of the target");
  }

  // The kernel skips a program on a CPU where it has been preempted.
  uint64_t CountMisses() const {
    const auto& programs = object_->progs;
    uint64_t misses = 0;
    for (const bpf_program* program :
         {programs.tracerd_cloned, programs.tracerd_named, programs.tracerd_exited}) {
      if (bpf_prog_info info{}; ReadBpfInfo(bpf_program__fd(program), info)) {
        misses += info.recursion_misses;
      }
    }
    return misses;
  }

  static int OnRecord(void* reader, void* bytes, size_t /*size*/) {
    thread_change_record record{};
    std::memcpy(&record, bytes, sizeof(record));
    auto& self = *static_cast<BpfThreadChanges*>(reader);
    ++self.taken_;
    self.Insert({KindOf(record), record.time_ns, static_cast<pid_t>(record.actor),
                 static_cast<pid_t>(record.tid), std::string(TextIn(record.comm))});
    // libbpf would go on for as long as tasks keep the ring from emptying.
    return self.taken_ < self.max_taken_ ? 0 : -EAGAIN;
  }

  // CPUs do not always reach the ring in the order in which they read the clock.
  void Insert(ThreadChange change) {
    const auto place =
        std::ranges::upper_bound(*changes_, change.time_ns, {}, &ThreadChange::time_ns);
    changes_->insert(place, std::move(change));
  }

  Allowance memory_;
  Allowance fds_;
  thread_changes_bpf* object_ = nullptr;
  ring_buffer* ring_ = nullptr;
  RingWakeup wakeup_;
  // That of the running Collect.
  std::deque<ThreadChange>* changes_ = nullptr;
  uint64_t ring_records_ = 0;
  uint64_t taken_ = 0;
  uint64_t max_taken_ = 0;
  uint64_t misses_ = 0;
  uint64_t next_miss_check_ns_ = 0;
  uint64_t reported_lost_ = 0;
};

}  // namespace

StatusOr<std::unique_ptr<ThreadChanges>> FollowThreadsByBpf(const SourceContext& context,
                                                            bool follow_forks) {
  RETURN_IF_ERROR(
      RequirePermission(context.caller, &Permissions::use_tracefs, "tracing through tracefs"));
  if (!InFirstPidNamespace()) return Unsupported("the daemon is not in the host's pid namespace");
  if (context.quotas.Available(context.caller, Resource::kFds) < kFds + kFdsLeftToSources) {
    return Exhausted("the limit on fds leaves too few to follow tasks by BPF");
  }
  auto changes = std::make_unique<BpfThreadChanges>();
  RETURN_IF_ERROR(changes->Load(context, follow_forks));
  return std::unique_ptr<ThreadChanges>(std::move(changes));
}

}  // namespace tracerd::inline tracefs
