// Shares out each CPU's counters among the processes that ran on it. See
// daemon/sources/counters/process_shares.h.
#include "bpf/process_counts.h"

#include "bpf/kernel_types.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";

const volatile struct process_counts_settings settings = {};
__u64 missed = 0;

struct cpu_state {
  __u64 last[COUNTS_MAX_EVENTS];
  __u32 last_pid;
  __u32 epoch;
};

// By CPU, and then by event.
struct {
  __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
  __uint(key_size, 4);
  __uint(value_size, 4);
} counters SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, struct cpu_state);
} states SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __type(key, struct process_count_key);
  __type(value, __u64);
} counts SEC(".maps");

static __always_inline void add(const struct process_count_key* key, __u64 count) {
  __u64* total = bpf_map_lookup_elem(&counts, key);
  if (!total) {
    if (bpf_map_update_elem(&counts, key, &count, BPF_NOEXIST) == 0) return;
    total = bpf_map_lookup_elem(&counts, key);
  }
  if (total) {
    __sync_fetch_and_add(total, count);
  } else {
    __sync_fetch_and_add(&missed, 1);
  }
}

static __always_inline struct cpu_state* charge(__u32 pid) {
  const __u32 only = 0;
  struct cpu_state* state = bpf_map_lookup_elem(&states, &only);
  if (!state) return 0;
  const __u64 first = bpf_get_smp_processor_id() * settings.events;
  for (__u32 event = 0; event < COUNTS_MAX_EVENTS && event < settings.events; ++event) {
    // Debian's 6.12 refuses bpf_perf_event_read_value in a raw tracepoint.
    const __u64 now = bpf_perf_event_read(&counters, first + event);
    if ((__s64)now < 0) continue;
    // A CPU that has come back online has new counters.
    const __u64 count = now - (now < state->last[event] ? 0 : state->last[event]);
    state->last[event] = now;
    const struct process_count_key key = {
        settings.counted_late >> event & 1 ? state->last_pid : pid, event, state->epoch};
    if (count != 0 && key.pid != 0) add(&key, count);
  }
  return state;
}

SEC("raw_tp/sched_switch")
int tracerd_share(void* context) {
  const __u32 pid = bpf_get_current_pid_tgid() >> 32;
  struct cpu_state* state = charge(pid);
  if (state) state->last_pid = pid;
  return 0;
}

// The daemon runs this on each CPU, with the number of the next epoch.
SEC("raw_tp")
int tracerd_settle(struct bpf_raw_tracepoint_args* context) {
  struct cpu_state* state = charge(bpf_get_current_pid_tgid() >> 32);
  if (state) state->epoch = context->args[0];
  return 0;
}
