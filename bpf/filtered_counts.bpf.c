// Counts the target's share of CPU-wide events. See daemon/sources/counters/filtered_sites.cc.
#include "bpf/target/filter.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";

struct perf_event___id {
  __u64 id;
} RELOCATED;

// What the context of a perf event's program really is.
struct bpf_perf_event_data_kern___event {
  struct perf_event___id* event;
} RELOCATED;

// By an event's id. The daemon sizes it, and adds the events.
struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(max_entries, 1);
  __type(key, __u64);
  __type(value, __u64);
} counts SEC(".maps");

SEC("perf_event")
int tracerd_count(void* context) {
  if (!target_allows_current()) return 0;
  const __u64 id = BPF_CORE_READ((struct bpf_perf_event_data_kern___event*)context, event, id);
  __u64* count = bpf_map_lookup_elem(&counts, &id);
  if (count) __sync_fetch_and_add(count, 1);
  return 0;
}
