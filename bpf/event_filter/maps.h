// The settings and maps that the parts of event_filter.bpf.c share. The daemon sizes the maps.
#pragma once

#include "bpf/event_filter.h"
#include "bpf/target/filter.h"

const volatile struct filter_settings settings = {};

#define FILTER_MAP(name, map_type, key_type, value_type) \
  struct {                                               \
    __uint(type, map_type);                              \
    __uint(max_entries, 1);                              \
    __uint(key_size, sizeof(key_type));                  \
    __uint(value_size, sizeof(value_type));              \
  } name SEC(".maps")

// The ways into each CPU's side-band ring, and into its ring of samples.
FILTER_MAP(change_outputs, BPF_MAP_TYPE_PERF_EVENT_ARRAY, __u32, __u32);
FILTER_MAP(event_outputs, BPF_MAP_TYPE_PERF_EVENT_ARRAY, __u32, __u32);
FILTER_MAP(sampled_threads, BPF_MAP_TYPE_HASH, __u32, __u32);

static __always_inline long output_event(void* context, __u32 event, void* record, __u64 bytes) {
  return bpf_perf_event_output(context, &event_outputs,
                               event * settings.cpus + bpf_get_smp_processor_id(), record, bytes);
}

static __always_inline long output_change(void* context, struct change_record* record) {
  return bpf_perf_event_output(context, &change_outputs, BPF_F_CURRENT_CPU, record,
                               sizeof(*record));
}

static __always_inline int is_sampled_thread(__u32 tid) {
  return !settings.some_threads || bpf_map_lookup_elem(&sampled_threads, &tid);
}
