// Lets through the samples of the target's tasks, and no others.
#pragma once

#include <linux/perf_event.h>

#include "bpf/event_filter/mappings.h"

// Older kernels have an int, whose first byte is enough.
struct task_struct___queued {
  unsigned char on_rq;
} RELOCATED;

// Since 6.12, a task that has blocked can stay on its run queue for a while.
struct sched_entity___delayed {
  unsigned char sched_delayed;
} RELOCATED;

struct task_struct___delayed {
  struct sched_entity___delayed se;
} RELOCATED;

struct perf_event_attr___trigger {
  __u64 config1;
} RELOCATED;

struct perf_event___trigger {
  struct perf_event_attr___trigger attr;
} RELOCATED;

struct perf_sample_data___trigger {
  __u64 sample_flags;
  __u64 addr;
} RELOCATED;

// What the context of a perf event's program really is.
struct bpf_perf_event_data_kern___trigger {
  struct perf_sample_data___trigger* data;
  struct perf_event___trigger* event;
} RELOCATED;

FILTER_MAP(next_program, BPF_MAP_TYPE_PROG_ARRAY, __u32, __u32);

static __always_inline int is_runnable(void* task) {
  struct task_struct___delayed* newer = task;
  if (bpf_core_field_exists(newer->se.sched_delayed) && BPF_CORE_READ(newer, se.sched_delayed)) {
    return 0;
  }
  return BPF_CORE_READ((struct task_struct___queued*)task, on_rq) != 0;
}

static __always_inline int admit_sample(void* context) {
  const struct target_rule* rule = the_target_rule();
  if (!rule || !target_allows_current()) return 0;
  const __u64 ids = ids_of_current(rule);
  if (!is_sampled_thread(ids)) return 0;
  if (settings.reports_switches && is_runnable((void*)bpf_get_current_task())) return 0;
  check_mappings(context, ids);
  return 1;
}

// For a clock. If it returns 0, the kernel drops the sample before it copies a stack, and counts no
// loss.
SEC("perf_event")
int tracerd_filter(void* context) {
  if (!admit_sample(context)) return 0;
  bpf_tail_call(context, &next_program, 0);
  return 1;
}

// Since 6.1 the kernel leaves an address of 0 unwritten.
static __always_inline __u64 address_of(struct perf_sample_data___trigger* data) {
  const int is_unwritten = bpf_core_field_exists(data->sample_flags) &&
                           !(BPF_CORE_READ(data, sample_flags) & PERF_SAMPLE_ADDR);
  return is_unwritten ? 0 : BPF_CORE_READ(data, addr);
}

// A tail call from a function comes back to that function's caller.
static __noinline int run_next_program(void* context) {
  bpf_tail_call(context, &next_program, 0);
  int result = 0;
  asm volatile("" : "+r"(result));
  return result;
}

// For any other software event. Some kernels fill in one sample for all that listen to such an
// event, before its program runs, so other tools would get our ids, times and callchains for every
// task. So the event asks for nothing, and the sample is written through the output in its config1.
SEC("perf_event")
int tracerd_relay(void* context) {
  if (!admit_sample(context)) return 0;
  run_next_program(context);
  struct bpf_perf_event_data_kern___trigger* trigger = context;
  __u64 address = address_of(BPF_CORE_READ(trigger, data));
  output_event(context, BPF_CORE_READ(trigger, event, attr.config1), &address, sizeof(address));
  return 0;
}
