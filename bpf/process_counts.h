// What bpf/process_counts.bpf.c shares with the daemon.
#pragma once

#include <linux/types.h>

#define COUNTS_MAX_EVENTS 32

struct process_counts_settings {
  __u32 events;
  // A bit for each event that the kernel counts for a task just after it has left the CPU.
  __u32 counted_late;
};

struct process_count_key {
  __u32 pid;
  __u16 event;
  __u16 epoch;
};
