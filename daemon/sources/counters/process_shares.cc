#include "daemon/sources/counters/process_shares.h"

#include <bpf/libbpf.h>

#include <cmath>

// The skeleton uses its types.
#include "bpf/process_counts.h"
//
#include "bpf/process_counts.skel.h"
#include "daemon/host/cpus.h"
#include "daemon/host/proc.h"
#include "daemon/kernel/bpf/libbpf_calls.h"
#include "daemon/kernel/bpf/libbpf_log.h"
#include "daemon/kernel/bpf/record_channel.h"

namespace tracerd::sources::counters {
namespace {

constexpr uint32_t kMaxCounts = 32768;
constexpr uint64_t kCountBytes = 80;
constexpr uint64_t kFds = 10;

// Both are counted in perf_event_task_sched_out, which follows the tracepoint.
bool IsCountedLate(const perf_event_attr& attr) {
  return attr.type == PERF_TYPE_SOFTWARE && (attr.config == PERF_COUNT_SW_CONTEXT_SWITCHES ||
                                             attr.config == PERF_COUNT_SW_CGROUP_SWITCHES);
}

}  // namespace

StatusOr<std::unique_ptr<ProcessShares>> ProcessShares::Create(const SourceContext& context,
                                                               const CounterPlan& plan) {
  if (plan.events.size() > COUNTS_MAX_EVENTS) {
    return Invalid("at most {} events can be kept apart by labels", COUNTS_MAX_EVENTS);
  }
  if (!InFirstPidNamespace()) {
    return Unsupported("keeping counts apart by labels needs a daemon in the host's pid namespace");
  }
  RouteLibbpfLog();
  std::unique_ptr<ProcessShares> shares(new ProcessShares(context.builder));
  ASSIGN_OR_RETURN(shares->memory_, context.quotas.Acquire(context.caller, Resource::kBuffer,
                                                           kMaxCounts * kCountBytes));
  ASSIGN_OR_RETURN(shares->fds_, context.quotas.Acquire(context.caller, Resource::kFds, kFds));
  process_counts_bpf* const object = shares->object_ = process_counts_bpf__open();
  if (object == nullptr) return ErrnoError(errno, "cannot open the BPF programs for counters");
  object->rodata->settings.events = shares->events_ = plan.events.size();
  for (const CounterLane& lane : plan.lanes) {
    for (const CounterLane::Member& member : lane.members) {
      if (IsCountedLate(member.attr)) object->rodata->settings.counted_late |= 1u << member.event;
    }
  }
  bpf_map__set_max_entries(object->maps.counters, (PossibleCpus().back() + 1) * shares->events_);
  bpf_map__set_max_entries(object->maps.counts, kMaxCounts);
  if (const int error = process_counts_bpf__load(object); error != 0) {
    return ErrnoError(-error, "the kernel refuses the BPF programs for counters");
  }
  return shares;
}

ProcessShares::~ProcessShares() { process_counts_bpf__destroy(object_); }

Status ProcessShares::AddCpu(uint32_t cpu, const CounterSet& set) {
  for (const auto& [event, fd] : set.ListCounters()) {
    const uint32_t index = cpu * events_ + event;
    if (bpf_map_update_elem(bpf_map__fd(object_->maps.counters), &index, &fd, BPF_ANY) != 0) {
      return ErrnoError(errno, "cannot give a counter to the BPF programs");
    }
  }
  return OkStatus();
}

Status ProcessShares::Switch(bool on) {
  if (!on) link_.Reset();
  if (!on || link_.valid()) return OkStatus();
  ASSIGN_OR_RETURN(link_, AttachToRawTracepoint(object_->progs.tracerd_share, "sched_switch"));
  return OkStatus();
}

void ProcessShares::Collect(const std::vector<uint32_t>& cpus,
                            std::span<const CounterReading> totals, CounterTally& tally) {
  // Once each CPU has moved on to the next epoch, nothing adds to the counts of earlier ones.
  const uint64_t next_epoch = ++epoch_;
  for (const uint32_t cpu : cpus) {
    bpf_test_run_opts options;
    ClearBpfOptions(options);
    options.ctx_in = &next_epoch;
    options.ctx_size_in = sizeof(next_epoch);
    options.flags = BPF_F_TEST_RUN_ON_CPU;
    options.cpu = cpu;
    bpf_prog_test_run_opts(bpf_program__fd(object_->progs.tracerd_settle), &options);
  }
  const int map = bpf_map__fd(object_->maps.counts);
  std::vector<process_count_key> keys;
  for (process_count_key key{};
       keys.size() < kMaxCounts &&
       bpf_map_get_next_key(map, keys.empty() ? nullptr : &keys.back(), &key) == 0;) {
    keys.push_back(key);
  }
  for (const process_count_key& key : keys) {
    uint64_t raw = 0;
    if (key.epoch == epoch_ || bpf_map_lookup_elem(map, &key, &raw) != 0) continue;
    bpf_map_delete_elem(map, &key);
    const CounterReading& total = totals[key.event];
    const uint64_t value =
        total.value == total.raw || total.raw == 0
            ? raw
            : std::llround(static_cast<double>(raw) * static_cast<double>(total.value) / total.raw);
    tally.At({.pid = key.pid}).readings[key.event] += {.value = value, .raw = raw};
  }
  for (size_t event = 0; event < totals.size(); ++event) {
    tally.At({}).readings[event] +=
        {.enabled_ns = totals[event].enabled_ns, .running_ns = totals[event].running_ns};
  }
  const uint64_t missed = __atomic_load_n(&object_->bss->missed, __ATOMIC_RELAXED);
  if (std::exchange(missed_, missed) != missed)
    builder_.AddLoss(kKernelStage, std::nullopt, NowNs());
}

}  // namespace tracerd::sources::counters
