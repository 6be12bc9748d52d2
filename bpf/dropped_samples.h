// While a kprobe's or a tracepoint's program runs, or a system call works on a map, the kernel runs
// no sampling event's program on that CPU. It then drops the sample, and records no loss. The only
// trace is that the event has counted more than one period since the program last ran.
#pragma once

#include <linux/bpf_perf_event.h>

#include "bpf/kernel_word.h"
#include "bpf/sample_hook.h"

#define EVENT_SLOT_BITS 7

struct last_run {
  __u64 event, count, period;
  // With a filter: the thread, and how often it has left a CPU.
  __u64 task, switches;
};

struct {
  __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
  __uint(max_entries, 1 << EVENT_SLOT_BITS);
  __type(key, __u32);
  __type(value, struct last_run);
} last_runs SEC(".maps");

// The daemon sets these. event_count comes last, and starts the counting.
volatile struct kernel_offsets drop_offsets = {};
// A filter keeps other tasks' samples from this program, so only the gaps in one thread's turn on a
// CPU are drops.
volatile int is_behind_filter = 0;
__u64 dropped[DROP_COUNTERS] = {};

static __always_inline void count_dropped_samples(struct bpf_perf_event_data* context) {
  // The kernel's own context is three pointers, of which the last is the event. A thread's id would
  // not do, since related threads swap their events.
  __u64 pointers[3];
  if (bpf_probe_read_kernel(pointers, sizeof(pointers), context) != 0) return;
  struct last_run now = {.event = pointers[2], .period = context->sample_period};
  // No helper reads the count of an inherited event.
  now.count = kernel_word(now.event + drop_offsets.event_count);
  if (is_behind_filter) {
    now.task = bpf_get_current_task();
    now.switches = kernel_word(now.task + drop_offsets.task_waits) +
                   kernel_word(now.task + drop_offsets.task_preemptions);
  }
  const __u32 slot = now.event * 0x9e3779b97f4a7c15ULL >> (64 - EVENT_SLOT_BITS);
  struct last_run* last = bpf_map_lookup_elem(&last_runs, &slot);
  if (!last) return;
  // The kernel changes the period of an event that has a frequency.
  const __u64 period = now.period > last->period ? now.period : last->period;
  const int follows =
      last->event == now.event && last->task == now.task && last->switches == now.switches;
  if (follows && now.count > last->count && period != 0) {
    // The last sample may have come a little late.
    const __u64 periods = (now.count - last->count + period / 8) / period;
    if (periods > 1) {
      __sync_fetch_and_add(&dropped[bpf_get_smp_processor_id() % DROP_COUNTERS], periods - 1);
    }
  }
  *last = now;
}
