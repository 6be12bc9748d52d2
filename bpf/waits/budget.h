// Chooses the waits that get a record. While there are few, each does. Beyond that, a wait shorter
// than a threshold is taken with the chance length / threshold, and stands for the threshold's
// time. The threshold rises until the records are few again.
#pragma once

#include "bpf/waits/threads.h"

// So 400 stacks a second, after a burst of 1,000.
#define STACK_COST_NS 2500000ULL
#define BURST_NS (1000 * STACK_COST_NS)
#define STACKLESS_COST_NS (STACK_COST_NS / 4)
// The threshold doubles with each step of debt, from 50 microseconds to a tenth of a second.
#define STEP_NS (8 * STACK_COST_NS)
#define LEAST_THRESHOLD_NS 50000ULL
#define MAX_STEPS 11

static __always_inline __u64 threshold_at(__u64 now_ns) {
  const __u64 busy_until_ns = shared.busy_until_ns;
  if (busy_until_ns <= now_ns + BURST_NS) return 0;
  const __u64 steps = (busy_until_ns - now_ns - BURST_NS) / STEP_NS;
  return LEAST_THRESHOLD_NS << (steps < MAX_STEPS ? steps : MAX_STEPS);
}

static __always_inline int is_ring_filling(void) {
  return unread_bytes() > 2 * settings.wake_at_bytes;
}

// CPUs that race here lose a cost, which only lets one more record through.
static __noinline int spend(__u64 now_ns, __u64 cost_ns) {
  // A ring that is filling up ends the burst.
  const __u64 least_ns = is_ring_filling() ? now_ns + BURST_NS : now_ns;
  const __u64 most_ns = now_ns + BURST_NS + (MAX_STEPS + 1) * STEP_NS;
  const __u64 from_ns = shared.busy_until_ns > least_ns ? shared.busy_until_ns : least_ns;
  shared.busy_until_ns = from_ns + cost_ns < most_ns ? from_ns + cost_ns : most_ns;
  return 0;
}

// The time that the wait stands for, or 0 if it is not taken.
static __always_inline __u64 weigh(__u64 length_ns, __u64 threshold_ns) {
  if (length_ns >= threshold_ns) return length_ns;
  return (bpf_get_prandom_u32() * threshold_ns >> 32) < length_ns ? threshold_ns : 0;
}
