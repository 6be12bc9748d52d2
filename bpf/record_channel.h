// What bpf/channel/records.h shares with the daemon.
#pragma once

#include <linux/types.h>

#define CHANNEL_MAX_CPUS 4096

struct record_channel {
  // Records for which the ring had no room.
  __u64 lost;
  __u64 wake_at_bytes;
  __u64 target_cgroup_id;
  __u64 some_cpus;
  __u64 cpus[CHANNEL_MAX_CPUS / 64];
};

// All zero if it is not known.
struct record_task {
  // In the daemon's pid namespace.
  __u32 pid, tid;
  char comm[16];
};

// The start of every record.
struct record_head {
  __u64 time_ns;
  __u32 cpu, kind;
  struct record_task task;
};
