// Leaves the cost of uprobes out of a call's duration, as daemon/sources/latency/probe_clock.h
// does.
#pragma once

#include "bpf/calls/maps.h"

static __always_inline __u64 duration_of(const struct hit* hit, const struct call_frame* frame,
                                         __u64 now_ns) {
  const __u64 elapsed_ns = now_ns - frame->start_ns;
  struct call_frame* clock = hit->clock;
  if (!settings.user || !clock) return elapsed_ns;
  if (clock->last_start_ns < frame->start_ns && frame->start_ns < clock->last_end_ns) {
    clock->has_fibers = 1;
  }
  clock->last_start_ns = frame->start_ns;
  clock->last_end_ns = now_ns;
  if (clock->has_fibers || frame->thread != hit->thread) return elapsed_ns;
  const __u64 cost_ns = clock->cost_ns - frame->start_cost_ns;
  return cost_ns < elapsed_ns ? elapsed_ns - cost_ns : 0;
}

// While two plantings overlap, each hit runs the programs of both, the newer first. A thread
// changes over at its first hit after the daemon has named the newer one.
static __always_inline int is_this_plantings_turn(struct call_frame* clock) {
  const __u16 planting = copy_number() >> CALL_PLANTING_SHIFT;
  const __u16 current = state.planting;
  if (planting == current) {
    if (clock) clock->planting = current;
    return 1;
  }
  return (__u16)(planting + 1) == current && (!clock || clock->planting != current);
}
