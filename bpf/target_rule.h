// What bpf/target/filter.h shares with the daemon.
#pragma once

#include <linux/types.h>

// A map that the daemon has not filled in lets nobody through.
enum target_kind {
  TARGET_NOBODY,
  TARGET_PROCESSES,
  TARGET_THREADS,
  TARGET_CGROUP,
  TARGET_EVERYONE
};

enum target_member { TARGET_BEFORE_EXEC, TARGET_FOLLOWED };

struct target_rule {
  // The daemon's pid namespace: its address in the kernel and its depth, or 0 and 0 for the host's.
  __u64 pid_namespace;
  __u32 pid_level;
  __u32 kind;
  __u32 follows_children;
  // Whether the ptrace rule applies, and for whom.
  __u32 own_tasks_only;
  __u32 uid;
  __u32 gid;
  // A task leaves the target at an exec that ends its perf events, whoever the caller is.
  __u32 ends_with_perf_events;
  __u64 harmless_capabilities;
};
