// What bpf/thread_changes.bpf.c shares with the daemon.
#pragma once

#include <linux/types.h>

enum thread_change_kind { CHANGE_NEW_PROCESS, CHANGE_NEW_THREAD, CHANGE_RENAME, CHANGE_EXIT };

struct thread_change_settings {
  __u64 wake_at_bytes;
  // Only the threads of the processes in the map `followed`.
  __u32 only_followed;
  __u32 follows_forks;
};

struct thread_change_state {
  __u32 is_on;
  __u32 unused;
  __u64 sent;
  __u64 lost;
  // When the ring first had no room. The daemon clears it.
  __u64 full_since_ns;
};

struct thread_change_record {
  __u64 time_ns;
  __u32 kind;
  // The thread that was running, and the one that has changed.
  __u32 actor;
  __u32 tid;
  __u32 unused;
  char comm[16];
};
