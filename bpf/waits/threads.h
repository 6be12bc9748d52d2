// The account of each of the target's threads, and the state that all the programs share.
#pragma once

#include "bpf/target/filter.h"
#include "bpf/waits.h"
#include "bpf/waits/types.h"

const volatile struct wait_settings settings = {};
struct wait_shared shared = {};

struct {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
} records SEC(".maps");

// By the task's address. It is allocated whole, since the scheduler cannot allocate.
struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __type(key, __u64);
  __type(value, struct wait_thread);
} threads SEC(".maps");

struct cpu_state {
  // The task that has just sent a packet to its own host, and the socket that is taking one in.
  __u64 sender, socket;
  // A stack that the next program on this tracepoint is to send.
  __u64 stack_time_ns;
  __u32 stack_kind, woken_tid;
  // The number of the softirq that is running, plus 1.
  __u8 softirq;
  __u8 in_timer, in_interrupt;
  // The current task causes the wakeup that is being handled. As a local variable that outlives
  // calls, the verifier of Linux 6.1 takes it for a constant and removes the code that needs it.
  volatile __u8 is_waker;
};

struct {
  __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, struct cpu_state);
} cpu_states SEC(".maps");

static __always_inline struct cpu_state* this_cpu(void) {
  const __u32 first = 0;
  return bpf_map_lookup_elem(&cpu_states, &first);
}

static __always_inline task_t* current_task(void) { return (void*)bpf_get_current_task_btf(); }

static __always_inline int has_user_stack(task_t* task) {
  return !(task->flags & (PF_NO_USER_CODE | PF_EXITING));
}

static __always_inline struct wait_thread* thread_of(const void* task) {
  const __u64 key = (__u64)task;
  return bpf_map_lookup_elem(&threads, &key);
}

static __always_inline void forget(const void* task) {
  const __u64 key = (__u64)task;
  bpf_map_delete_elem(&threads, &key);
}

// Global functions are verified only once, but take only numbers.
static __always_inline __u64 address_of(const void* pointer) {
  __u64 address = 0;
  bpf_probe_read_kernel(&address, sizeof(address), &pointer);
  return address;
}

__noinline int tracerd_may_see(__u64 task) {
  const struct target_rule* rule = the_target_rule();
  return rule && caller_may_trace(rule, (void*)task);
}

// The ptrace rule refuses a task that has given up its memory, so its last verdict stands.
static __always_inline int is_visible(struct wait_thread* thread, task_t* task) {
  if (!thread->is_hidden && !tracerd_may_see(address_of(task)) && !(task->flags & PF_EXITING)) {
    thread->is_hidden = 1;
  }
  return !thread->is_hidden;
}

static __noinline int identify(struct wait_task* to, task_t* task) {
  const struct target_rule* rule = the_target_rule();
  const __u64 ids = rule ? ids_of_task(rule, (void*)task) : 0;
  to->pid = ids >> 32;
  to->tid = ids;
  bpf_core_read(to->comm, sizeof(to->comm), &task->comm);
  return 0;
}

static __always_inline __u64 cgroup_id_of(task_t* task) { return task->cgroups->dfl_cgrp->kn->id; }

// Opens an account for a task of the target. Null if the caller may not trace it.
static __noinline struct wait_thread* track(task_t* task, __u64 now_ns, __u32 state) {
  if ((task->flags & PF_EXITING) || task->pid == 0 || !tracerd_may_see(address_of(task))) return 0;
  struct wait_thread fresh = {.since_ns = now_ns, .state = state, .call = CALL_NONE};
  identify(&fresh.task, task);
  if (fresh.task.tid == 0) return 0;
  fresh.serial = now_ns << 16 ^ fresh.task.tid;
  fresh.cgroup_id = cgroup_id_of(task);
  const __u64 key = (__u64)task;
  bpf_map_update_elem(&threads, &key, &fresh, BPF_NOEXIST);
  struct wait_thread* thread = thread_of(task);
  if (!thread) __sync_fetch_and_add(&shared.untracked, 1);
  return thread;
}

// Gives the time up to `now_ns` to `state`, and returns it. A reader that sees the new total also
// sees the new start, and so counts nothing twice.
static __always_inline __u64 charge(struct wait_thread* thread, __u64 state, __u64 now_ns) {
  if (now_ns <= thread->since_ns) return 0;
  const __u64 spent_ns = now_ns - thread->since_ns;
  *(volatile __u64*)&thread->since_ns = now_ns;
  barrier_var(state);
  if (state < WAIT_STATES) *(volatile __u64*)&thread->ns[state] += spent_ns;
  return spent_ns;
}

// Only the record that fills the ring to the mark wakes the daemon, which also reads on a timer.
static __always_inline __u64 wakeup_for(__u64 unread_bytes, __u64 record_bytes) {
  return settings.wake_at_bytes - unread_bytes <= record_bytes + BPF_RINGBUF_HDR_SZ
             ? BPF_RB_FORCE_WAKEUP
             : BPF_RB_NO_WAKEUP;
}

static __always_inline __u64 unread_bytes(void) {
  return bpf_ringbuf_query(&records, BPF_RB_AVAIL_DATA);
}

static __always_inline void* reserve(__u64 bytes) {
  void* record = bpf_ringbuf_reserve(&records, bytes, 0);
  if (record) return record;
  __sync_fetch_and_add(&shared.lost, 1);
  return 0;
}

static __always_inline void submit(void* record, __u64 bytes) {
  bpf_ringbuf_submit(record, wakeup_for(unread_bytes() - bytes - BPF_RINGBUF_HDR_SZ, bytes));
}

static __noinline int send_account(struct wait_thread* thread, __u32 kind, __u64 now_ns) {
  struct thread_record* record = reserve(sizeof(*record));
  if (!record) return 0;
  record->tag = (struct syscall_tag){.kind = kind};
  record->time_ns = now_ns;
  bpf_probe_read_kernel(&record->thread, sizeof(*thread), thread);
  submit(record, sizeof(*record));
  return 0;
}
