// What a finished call becomes: a count in a bucket of lib/analysis/histogram.h, or an event.
#pragma once

#include "bpf/calls/maps.h"
#include "bpf/durations/cells.h"

// How many frames of tracing machinery can lie above a function on its stack.
#define MACHINERY_FRAMES 8

static __noinline void add_to_cell(__u32 function, __u64 group0, __u64 group1, __u32 bucket,
                                   __u64 value) {
  const struct duration_key key = {{group0, group1}, function, bucket, cell_shard(), state.epoch};
  const int is_timed = bucket != UNFINISHED_BUCKET && !settings.count_only;
  if (!add_duration(&cells, &key, value, is_timed)) __sync_fetch_and_add(&state.missed, 1);
}

// Under fexit the caller is the frame after the function's own, which is still at its entry.
static __always_inline __u64 caller_on_stack(void* context, __u32 function) {
  __u64 stack[MACHINERY_FRAMES] = {};
  bpf_get_stack(context, stack, sizeof(stack), 0);
  const __u64 address = function_at(function)->address;
#pragma unroll
  for (int i = 0; i + 1 < MACHINERY_FRAMES; ++i) {
    if (stack[i] - address <= 16) return stack[i + 1];
  }
  return 0;
}

static __always_inline void send_event(const struct hit* hit, __u32 function, __u64 now_ns,
                                       __u64 duration_ns, __u64 return_address, __u64 value) {
  struct call_event* event =
      settings.stack
          ? bpf_ringbuf_reserve(&events, sizeof(*event), 0)
          : bpf_ringbuf_reserve(&events, __builtin_offsetof(struct call_event, stack), 0);
  if (!event) {
    __sync_fetch_and_add(&state.lost_events, 1);
    return;
  }
  event->time_ns = now_ns;
  event->duration_ns = duration_ns;
  event->return_address = return_address;
  event->value = value;
  event->pid = hit->ids >> 32;
  event->tid = hit->ids;
  event->cpu = bpf_get_smp_processor_id();
  event->function = function;
  event->frames = 0;
  bpf_get_current_comm(event->comm, sizeof(event->comm));
  if (settings.stack) {
    const long bytes = bpf_get_stack(hit->context, event->stack, sizeof(event->stack), 0);
    if (bytes > 0) event->frames = bytes >> 3;
  }
  // Only the events that cross the mark wake the daemon; it also reads on a timer.
  const __u64 past_mark = bpf_ringbuf_query(&events, BPF_RB_AVAIL_DATA) - settings.wake_at_bytes;
  bpf_ringbuf_submit(event,
                     past_mark < 2 * sizeof(*event) ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP);
}
