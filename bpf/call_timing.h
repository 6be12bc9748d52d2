// What the programs in call_timing.bpf.c and call_targets.bpf.c share with the daemon.
#pragma once

#include <linux/types.h>

#include "bpf/duration_cells.h"

#define CALL_ARGUMENTS 6
#define CALL_MAX_FUNCTIONS 512
#define CALL_MAX_TESTS 16
#define CALL_MAX_DEPTH 256
#define CALL_MAX_CPUS 4096
#define CALL_STACK_FRAMES 64
#define CALL_COUNTED_SITES 8192

// A program is loaded once for each probe event or fentry target. Each copy has this 64-bit
// constant raised by its own number: attach cookies, which would do, came only with Linux 5.15.
#define CALL_COPY_MARK 0x7ace0c0b00000000ULL
// For a uprobe, the copy's number has the event in its low 16 bits, and the planting above them.
#define CALL_PLANTING_SHIFT 16

// Added to a CPU's number, it stands for that CPU's idle task.
#define CALL_IDLE_THREAD 0x80000000U

enum call_grouping { CALL_TOGETHER, CALL_BY_COMM, CALL_BY_PID, CALL_BY_CALLER };
enum call_operator {
  CALL_EQUAL,
  CALL_NOT_EQUAL,
  CALL_LESS,
  CALL_LESS_EQUAL,
  CALL_GREATER,
  CALL_GREATER_EQUAL,
  CALL_BIT_AND,
};

struct call_test {
  // The constant to compare with, shifted left by `shift` and XORed with `sign` as the argument
  // will be, so that one unsigned comparison serves every width and sign.
  __u64 number;
  __u64 sign;
  __u32 shift;
  __u32 argument;
  __u32 op;
  // A later test's index, -1 to accept or -2 to reject.
  __s32 if_true;
  __s32 if_false;
};

struct call_function {
  __u64 address;
  // For fentry: how many 8-byte slots its arguments take.
  __u32 slots;
  __u32 hands_over;
};

// A probed instruction. For a kprobe its map key is the instruction pointer. For a uprobe the key
// is the event's number above the low 12 bits of the address, which are the same in every process.
struct call_site {
  __u16 function;
  __u8 is_entry;
  // 0 if the site is not an exit, CALL_SURE_EXIT for a function's own return; otherwise a possible
  // exit.
  __u8 exit;
  // For a uprobe: where its hits are counted, and what each costs.
  __u32 index;
  __u32 cost_ns;
};
#define CALL_SURE_EXIT 3

struct call_settings {
  __u64 slower_than_ns;
  __u64 wake_at_bytes;
  __u32 user;
  __u32 return_probes;
  __u32 count_only;
  __u32 totals;
  __u32 each;
  __u32 stack;
  __u32 grouping;
  __u32 filters_tasks;
  __u32 some_cpus;
  // There is one site, and it is the entry of function 0.
  __u32 one_site;
  __u32 one_site_cost_ns;
  // The cost of one uretprobe hit.
  __u32 return_cost_ns;
  __u32 tests;
  struct call_test test[CALL_MAX_TESTS];
  __u64 cpus[CALL_MAX_CPUS / 64];
  struct call_function function[CALL_MAX_FUNCTIONS];
};

// Open calls are kept in stacks of frames. Normally each thread has one stack, with `position` 0.
// Calls that end at probed instructions are instead keyed by process and stack position, so that a
// thread may switch stacks; such a stack holds only one chain of tail calls.
struct call_frame_key {
  __u64 position;
  // The thread, or the process.
  __u32 owner;
  __u32 index;
};

struct call_frame {
  __u64 start_ns;
  __u64 position;
  __u64 return_address;
  __u64 group[2];
  // What the probes had cost the thread when the call began.
  __u64 start_cost_ns;
  __u32 thread;
  __u16 function;
  __u16 first_function;
  __u16 wanted;
  // Only in the first frame of a stack: how many are open.
  __u16 depth;
  // Only in a thread's own first frame, and for user functions.
  __u16 planting;
  __u16 has_fibers;
  __u64 cost_ns;
  __u64 last_start_ns;
  __u64 last_end_ns;
};

struct call_event {
  __u64 time_ns;
  __u64 duration_ns;
  __u64 return_address;
  __u64 value;
  __u32 pid;
  __u32 tid;
  __u32 cpu;
  __u16 function;
  __u16 frames;
  char comm[16];
  // Only sent if stacks were asked for.
  __u64 stack[CALL_STACK_FRAMES];
};

struct call_state {
  __u32 enabled;
  __u32 epoch;
  // Calls that found no room on their stack or in a map, and events that found none in the ring.
  __u64 missed;
  __u64 lost_events;
  __u64 orphans;
  // The planting whose programs handle hits.
  __u32 planting;
  // Hits per uprobe site, indexed by call_site.index modulo CALL_COUNTED_SITES.
  __u32 hits[CALL_COUNTED_SITES];
};
