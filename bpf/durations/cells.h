// Adds a duration to a bucket of lib/analysis/histogram.h.
#pragma once

#include "bpf/duration_cells.h"
#include "bpf/kernel_types.h"

#define CELL_SHARDS 16

// The histogram bucket of `value`. Branch-free, since each branch doubles the verifier's work.
static __always_inline __u32 bucket_of(__u64 value) {
  __u64 rest = value >> 5, shift = 0;
#pragma unroll
  for (int bits = 5; bits >= 0; --bits) {
    __u64 negated = -(rest >> (1 << bits));
    asm volatile("" : "+r"(negated));
    const __u64 step = negated >> 63 << bits;
    rest >>= step;
    shift += step;
  }
  return (shift << 5) + (value >> shift);
}

static __always_inline __u16 cell_shard(void) { return bpf_get_smp_processor_id() % CELL_SHARDS; }

// Returns whether the map had room. Unless it `is_timed`, only the count is kept up.
static __always_inline int add_duration(void* cells, const struct duration_key* key, __u64 value,
                                        int is_timed) {
  struct duration_cell* cell = bpf_map_lookup_elem(cells, key);
  if (!cell) {
    const struct duration_cell fresh = {1, value, value, value};
    if (bpf_map_update_elem(cells, key, &fresh, BPF_NOEXIST) == 0) return 1;
    cell = bpf_map_lookup_elem(cells, key);
    if (!cell) return 0;
  }
  if (is_timed) {
    if (value < cell->min) cell->min = value;
    if (value > cell->max) cell->max = value;
    __sync_fetch_and_add(&cell->sum, value);
  }
  __sync_fetch_and_add(&cell->count, 1);
  return 1;
}
