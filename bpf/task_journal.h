// What bpf/task_journal.bpf.c shares with the daemon.
#pragma once

#include <linux/types.h>

// A cgroup's path is given down to this depth, which is below any unit or container.
#define JOURNAL_LEVELS 12
#define JOURNAL_NAME_BYTES 256
#define JOURNAL_PATH_BYTES 4096

enum journal_change {
  JOURNAL_FORK,
  JOURNAL_EXEC,
  JOURNAL_MOVE,
  JOURNAL_RENAME,
  JOURNAL_EXIT,
  JOURNAL_CHANGES
};

struct journal_settings {
  // If not 0, only the processes in or below this cgroup are followed.
  __u64 cgroup;
  __u64 wake_at_bytes;
  // Only the processes in the map `followed`, and their descendants.
  __u32 only_followed;
  // Whether entries say who may trace the process.
  __u32 finds_owners;
  __u64 harmless_capabilities;
};

// A process as it is just after a change. The names of its cgroup and of those above it follow,
// innermost first, each ending with a NUL.
struct journal_entry {
  __u64 time_ns;
  __u32 change;
  __u32 pid;
  __u32 uid;
  __u32 has_path;
  char name[16];
  __u32 parent;
  __u32 gid;
  // It passes the ptrace rule for `uid` and `gid`.
  __u32 has_owner;
  __u32 unused;
};
