// What bpf/waits.bpf.c shares with the daemon. See daemon/kernel/waits/wait_reader.h.
#pragma once

#include <linux/types.h>

#include "bpf/syscalls.h"

#define WAIT_MAX_STACK_BYTES 65536
#define WAIT_KERNEL_FRAMES 64
#define WAIT_USER_FRAMES 127
// Enough for struct pt_regs on any architecture.
#define WAIT_REGISTER_WORDS 34
#define WAIT_PATH_NAMES 8
#define WAIT_NAME_BYTES 64

// In the order of ThreadActivity in lib/stream/wait_rows.h.
enum wait_state {
  STATE_RUNNING,
  STATE_RUNQUEUE,
  STATE_THROTTLED,
  STATE_DISK,
  STATE_MEMORY,
  STATE_NETWORK,
  STATE_PIPE,
  STATE_LOCK,
  STATE_CHILD,
  STATE_SLEEP,
  STATE_STOPPED,
  STATE_OTHER,
  WAIT_STATES,
};

// In the order of WaitReason there, which explains them.
enum wait_reason {
  REASON_NONE,
  REASON_REQUEST,
  REASON_REPLY,
  REASON_INPUT,
  REASON_OUTPUT,
  REASON_MUTEX,
  REASON_FUTEX,
  REASON_POLL,
  REASON_SIGNAL,
  REASON_TIMER,
  REASON_FAULT,
  REASON_RECLAIM,
  REASON_BIRTH,
  REASON_EXIT,
  WAIT_REASONS,
};

// What a system call waits for. The daemon fills in a table of these.
enum wait_call {
  CALL_OTHER,
  // The first argument of these four is an fd.
  CALL_READ,
  CALL_WRITE,
  CALL_ON_FD,
  CALL_ACCEPT,
  CALL_POLL,
  CALL_FUTEX,
  CALL_LOCK,
  CALL_CHILD,
  CALL_SLEEP,
  CALL_PAUSE,
  CALL_KILL,
  CALL_DISK,
  CALL_MEMORY,
  // The thread is in no system call, or in one from which it will not return to the same stack.
  CALL_NONE,
};

struct wait_settings {
  __u64 wake_at_bytes;
  __u64 cgroup_id;
  __u32 stack_bytes;
  // Tell states apart, and find wakers. Otherwise a wait lasts until its thread runs again.
  __u32 blames;
  __u32 lists_waits;
  __u32 lists_preemptions;
  __u32 kernel_stacks;
  __u32 user_chains;
  // A stack can be taken whenever a thread is back on a CPU, and not only after a system call.
  __u32 sees_resumptions;
};

struct wait_shared {
  // Each record moves this on. The further it is ahead of the clock, the fewer are taken.
  __u64 busy_until_ns;
  __u64 lost;
  // Threads for which the map had no room.
  __u64 untracked;
  __u32 is_recording;
  // The iterator also describes the waits that are going on.
  __u32 wants_open_waits;
};

struct wait_task {
  __u32 pid, tid;
  char comm[16];
};

struct wait_thread {
  // Up to since_ns, when the present state began.
  __u64 ns[WAIT_STATES];
  __u64 since_ns;
  // Unlike the ids, it never changes and is never reused.
  __u64 serial;
  __u64 cgroup_id;
  // The group's run queue that it joined, and how long that had been throttled by then.
  __u64 queue, throttled_before_ns;
  // When it was last woken while it still counted as running.
  __u64 woken_early_ns;
  struct wait_task task;
  __u8 state, reason, call;
  // The caller may no longer trace it.
  __u8 is_hidden;
  // The present wait's stack has been sent; or one is to be sent when the system call returns.
  __u8 has_stack, owes_stack;
  __u8 was_throttled;
  __u8 is_reclaiming;
  // Its exit has killed the other threads of its process.
  __u8 ends_process;
};

// They follow the kinds of bpf/syscalls.h, whose reader of the ring is used.
enum wait_record_kind {
  RECORD_THREAD = RECORD_FRAMES + 1,
  RECORD_THREAD_EXIT,
  RECORD_THREAD_GONE,
  // A wait_record, alone or as the start of a detailed_wait.
  RECORD_WAIT,
  // The stacks of a thread that begins to wait, that has waited, and that wakes another.
  RECORD_STACK_BEFORE,
  RECORD_STACK_AFTER,
  RECORD_STACK_OF_WAKER,
};

struct thread_record {
  struct syscall_tag tag;
  __u64 time_ns;
  struct wait_thread thread;
};

enum wait_other { OTHER_NONE, OTHER_NAMED, OTHER_HIDDEN };

struct wait_record {
  struct syscall_tag tag;
  __u64 time_ns;
  __u64 start_ns;
  // The time that it stands for: its own, or more if waits as short are only sampled.
  __u64 weight_ns;
  __u64 serial;
  __u64 cgroup_id;
  struct wait_task task;
  // What woke it or started it, or had the CPU before it.
  struct wait_task other;
  __u32 cpu;
  __u8 state, reason, other_kind;
  // A RECORD_STACK_AFTER is to come.
  __u8 awaits_stack;
};

enum wait_object { OBJECT_NONE, OBJECT_FILE, OBJECT_IPV4, OBJECT_IPV6, OBJECT_UNIX };

struct detailed_wait {
  struct wait_record wait;
  __u64 registers[WAIT_REGISTER_WORDS];
  __u64 kernel_chain[WAIT_KERNEL_FRAMES];
  // The system call's first argument.
  __u64 argument;
  __u32 kernel_frames;
  __u32 object;
  __u32 device;
  // In network order.
  __u16 port;
  __u8 name_count, path_is_whole;
  // The names of a file's path from the last on, or a socket's address.
  char names[WAIT_PATH_NAMES][WAIT_NAME_BYTES];
};

// The bytes of the stack follow it.
struct stack_record {
  struct syscall_tag tag;
  __u64 time_ns;
  __u64 serial;
  struct wait_task task;
  __u32 cpu, woken_tid;
  __u32 kernel_frames, user_frames;
  __u64 stack_bytes;
  __u64 registers[WAIT_REGISTER_WORDS];
  __u64 kernel_chain[WAIT_KERNEL_FRAMES];
  __u64 user_chain[WAIT_USER_FRAMES];
};
