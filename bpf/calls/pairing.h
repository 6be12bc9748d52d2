// Pairs the entries and exits of calls, as daemon/kernel/probes/pairing.cc does.
#pragma once

#include "bpf/calls/clock.h"
#include "bpf/calls/results.h"
#include "bpf/calls/selection.h"

#define FOUR_TIMES(statement) statement statement statement statement

static __always_inline struct call_frame* frame_at(const struct hit* hit, __u32 index) {
  const struct call_frame_key key = {hit->key.position, hit->key.owner, index};
  return index == 0 ? hit->first : bpf_map_lookup_elem(&frames, &key);
}

static __always_inline struct call_frame* top_frame(const struct hit* hit) {
  const __u32 depth = hit->first->depth;
  return depth == 0 ? NULL : frame_at(hit, depth - 1);
}

static __noinline struct call_frame* make_frame(const struct hit* hit, __u32 index) {
  const struct call_frame_key key = {hit->key.position, hit->key.owner, index};
  const struct call_frame blank = {.thread = hit->thread};
  bpf_map_update_elem(&frames, &key, &blank, BPF_NOEXIST);
  return bpf_map_lookup_elem(&frames, &key);
}

// Pops `top` as an unfinished call, and returns the new top frame.
static __noinline struct call_frame* abandon(const struct hit* hit, const struct call_frame* top) {
  if (top->wanted && settings.totals) {
    add_to_cell(top->function, top->group[0], top->group[1], UNFINISHED_BUCKET, 0);
  }
  hit->first->depth -= 1;
  return top_frame(hit);
}

// Clears away up to 32 calls that were deeper than `position`; the next hit goes on from there.
static __noinline struct call_frame* abandon_below(const struct hit* hit, struct call_frame* top,
                                                   __u64 position) {
#define ABANDON_ONE                                  \
  if (!top || top->position >= position) return top; \
  top = abandon(hit, top);
  FOUR_TIMES(FOUR_TIMES(ABANDON_ONE ABANDON_ONE))
  return top;
}

// False if this task is not being timed.
static __always_inline int begin_hit(struct hit* hit, void* context, __u64 position) {
  hit->context = context;
  hit->position = position;
  hit->ids = bpf_get_current_pid_tgid();
  if (!is_target()) return 0;
  hit->thread = hit->ids;
  if (hit->thread == 0) hit->thread = CALL_IDLE_THREAD | bpf_get_smp_processor_id();
  hit->key = (struct call_frame_key){.owner = hit->thread};
  hit->first = settings.count_only ? NULL : bpf_map_lookup_elem(&frames, &hit->key);
  hit->clock = NULL;
  if (!settings.user) return 1;
  if (!hit->first) hit->first = make_frame(hit, 0);
  hit->clock = hit->first;
  if (!is_this_plantings_turn(hit->clock)) return 0;
  if (!ends_by_instructions()) return 1;
  hit->key = (struct call_frame_key){.position = position, .owner = hit->ids >> 32};
  hit->first = bpf_map_lookup_elem(&frames, &hit->key);
  return 1;
}

static __always_inline int continues(const struct call_frame* top, __u32 function,
                                     __u64 return_address) {
  if (top->function == function || top->first_function == function) return 0;
  if (!settings.user) return 1;
  return function_at(top->function)->hands_over &&
         (settings.return_probes || top->return_address == return_address);
}

static __always_inline void enter(struct hit* hit, __u32 function, __u64 return_address,
                                  int wanted) {
  if (!hit->first) hit->first = make_frame(hit, 0);
  if (!hit->first) goto missed;

  __u16 first_function = function;
  struct call_frame* top = top_frame(hit);
  if (top && top->position == hit->position && continues(top, function, return_address)) {
    first_function = top->first_function;
  } else if (settings.user) {
    abandon_below(hit, top, hit->position + 1);
  } else {
    // Interrupts have stacks of their own, so positions in the kernel have no order.
    FOUR_TIMES(if (top && top->position == hit->position) top = abandon(hit, top);)
  }

  const __u32 depth = hit->first->depth;
  if (depth >= CALL_MAX_DEPTH) goto missed;
  struct call_frame* frame = frame_at(hit, depth);
  if (!frame) frame = make_frame(hit, depth);
  if (!frame) goto missed;
  // The frame is claimed before it is filled, since an interrupt may nest a call at any point.
  frame->position = 0;
  asm volatile("" ::: "memory");
  hit->first->depth = depth + 1;
  asm volatile("" ::: "memory");
  frame->position = hit->position;
  frame->return_address = return_address;
  frame->function = function;
  frame->first_function = first_function;
  frame->wanted = wanted;
  frame->thread = hit->thread;
  if (hit->clock) frame->start_cost_ns = hit->clock->cost_ns;
  if (settings.grouping == CALL_BY_COMM) bpf_get_current_comm(frame->group, sizeof(frame->group));
  if (settings.grouping == CALL_BY_PID) frame->group[0] = hit->ids >> 32;
  frame->start_ns = bpf_ktime_get_ns();
  return;
missed:
  __sync_fetch_and_add(&state.missed, wanted);
}

// Pops `top` as a returned call, records it, and returns the new top frame. If `return_address` is
// 0, it is looked up on the stack.
static __noinline struct call_frame* finish(const struct hit* hit, const struct call_frame* top,
                                            __u64 now_ns, __u64 return_address, __u64 value) {
  const __u64 duration_ns = duration_of(hit, top, now_ns);
  const __u32 function = top->function;
  const int by_caller = settings.grouping == CALL_BY_CALLER;
  if (top->wanted && state.enabled && duration_ns >= settings.slower_than_ns) {
    if ((settings.each || by_caller) && return_address == 0) {
      return_address = caller_on_stack(hit->context, function);
    }
    if (settings.totals) {
      add_to_cell(function, top->group[0], by_caller ? return_address : top->group[1],
                  bucket_of(duration_ns), duration_ns);
    }
    if (settings.each) send_event(hit, function, now_ns, duration_ns, return_address, value);
  }
  hit->first->depth -= 1;
  return top_frame(hit);
}

// Abandons the calls nested in the call at the hit's position, and returns its frame, if any.
static __always_inline struct call_frame* unwind_to(const struct hit* hit) {
  struct call_frame* top = top_frame(hit);
  if (!top || top->position == hit->position) return top;
  if (settings.user) {
    top = abandon_below(hit, top, hit->position);
  } else {
    // Only calls whose returns the kernel missed can be in the way.
    __u32 index = hit->first->depth - 1;
    const struct call_frame* frame = top;
    // NOLINTNEXTLINE(bugprone-macro-repeated-side-effects): each repeat is meant to step down.
    FOUR_TIMES(if (frame && frame->position != hit->position) frame = frame_at(hit, --index);)
    if (!frame || frame->position != hit->position) return NULL;
    FOUR_TIMES(if (top && top->position != hit->position) top = abandon(hit, top);)
  }
  return top && top->position == hit->position ? top : NULL;
}

static __always_inline void count_orphan(void) {
  if (state.enabled) __sync_fetch_and_add(&state.orphans, 1);
}

static __always_inline void leave_by_probe(const struct hit* hit, __u64 return_address,
                                           __u64 value) {
  const __u64 now_ns = bpf_ktime_get_ns();
  const struct call_frame* top = hit->first ? unwind_to(hit) : NULL;
  if (top) {
    finish(hit, top, now_ns, return_address, value);
  } else {
    count_orphan();
  }
}

// Finishes `top`, or abandons it if the return address shows that this return is another call's.
// The frame may be stale after an exception, or a function that `top` can tail-call may have been
// called directly from the same stack position.
static __always_inline struct call_frame* end_call(const struct hit* hit,
                                                   const struct call_frame* top, __u64 now_ns,
                                                   __u64 return_address, int is_sure) {
  if ((!is_sure || function_at(top->function)->hands_over) &&
      top->return_address != return_address) {
    return abandon(hit, top);
  }
  return finish(hit, top, now_ns, return_address, 0);
}

static __always_inline void delete_frame(const struct hit* hit, __u32 index) {
  const struct call_frame_key key = {hit->key.position, hit->key.owner, index};
  bpf_map_delete_elem(&frames, &key);
}

static __always_inline int leave_by_instruction(const struct hit* hit,
                                                struct probe_registers* registers, int is_sure) {
  const __u64 now_ns = bpf_ktime_get_ns();
  const struct call_frame* top = hit->first ? top_frame(hit) : NULL;
  if (!top) return 0;
  const __u64 return_address = probe_return_address(registers, 1);
  __u32 depth = hit->first->depth;
  // One return ends every call of a chain of tail calls.
  FOUR_TIMES(if (top) top = end_call(hit, top, now_ns, return_address, is_sure);)
  if (top) return 1;
  // NOLINTNEXTLINE(bugprone-macro-repeated-side-effects): each repeat is meant to step down.
  FOUR_TIMES(if (depth != 0) delete_frame(hit, --depth);)
  return 1;
}
