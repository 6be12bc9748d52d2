// What event_filter.bpf.c shares with the daemon. See daemon/kernel/perf/event_filter.h.
#pragma once

#include <linux/types.h>

#define HIT_MAX_FIELDS 40
#define HIT_MAX_LOADS 3
// As in the kernel's own record of a uprobe.
#define HIT_MAX_BYTES 4096
// A program can be preempted by another that needs the same CPU's scratch space.
#define HIT_SCRATCH_SLOTS 4
#define HIT_NO_REGISTER 0xff

enum watched_mappings { WATCH_NO_MAPPINGS, WATCH_CODE, WATCH_ALL_MAPPINGS };

struct filter_settings {
  // The number of possible CPUs. The output of event E on CPU C has the index E * cpus + C.
  __u32 cpus;
  __u32 mappings;
  // Only the threads in the map `sampled_threads` are sampled.
  __u32 some_threads;
  // Whether there is an event for switches, and its index.
  __u32 reports_switches;
  __u32 switch_event;
};

enum change_kind {
  CHANGE_FORK,
  CHANGE_RENAME,
  CHANGE_EXEC,
  // An exec at which the process leaves the target.
  CHANGE_DETACH,
  CHANGE_EXIT,
  // Mappings that the reader needs have changed, or may have.
  CHANGE_MAPPINGS,
  CHANGE_MAYBE_MAPPINGS,
  // Code has been unmapped, and something else may be about to take its place.
  CHANGE_UNMAPPED,
};

struct change_record {
  // For a change of mappings: a time after the last sample before it, and before the first since.
  __u64 since_ns;
  __u32 kind;
  __s32 pid, tid, parent_pid, parent_tid;
  char comm[16];
  __u32 unused;
};

// A thread has come onto a CPU.
struct switch_record {
  __s32 tid, pid;
};

// A field starts as `number` plus a register. Each load adds its offset and reads from there: the
// last one reads the field itself, and the others a pointer.
struct hit_field {
  __u64 number;
  __s64 loads[HIT_MAX_LOADS - 1];
  __s64 last_load;
  __u16 offset;
  __u16 size;
  // The register's place in struct pt_regs, in words.
  __u8 register_word;
  __u8 load_count;
  __u8 is_text;
};

// How to write the record that the kernel would have written for one site of a uprobe.
struct hit_plan {
  __u32 event;
  __u16 tracepoint;
  __u16 fixed_size;
  __u32 has_stack;
  // Up to the first of size 0.
  struct hit_field fields[HIT_MAX_FIELDS];
};
