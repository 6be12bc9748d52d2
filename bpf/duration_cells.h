// Histograms of durations that are kept in the kernel: a hash map with a cell for each bucket in
// use. bpf/durations/cells.h adds to them, and daemon/kernel/bpf/duration_cells.h reads them.
#pragma once

#include <linux/types.h>

// The `bucket` of what began and never ended.
#define UNFINISHED_BUCKET 0xffff

struct duration_key {
  __u64 group[2];
  __u16 function;
  __u16 bucket;
  // CPUs keep to different cells, so that they seldom share a cache line.
  __u16 shard;
  // The daemon starts a new epoch before it reads the cells, so it never deletes a cell that is in
  // use.
  __u16 epoch;
};

struct duration_cell {
  __u64 count;
  __u64 sum;
  __u64 min;
  __u64 max;
};
