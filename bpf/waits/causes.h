// Tells a thread's state from where it blocks, and from what wakes it.
#pragma once

#include "bpf/syscalls/registers.h"
#include "bpf/waits/threads.h"

#define NET_RX_SOFTIRQ 3
#define TIMER_SOFTIRQ 1
#define BLOCK_SOFTIRQ 4
#define FUTEX_COMMAND_MASK 0x7f
#define FUTEX_WAIT 0
#define FUTEX_LOCK_PI 6
#define FUTEX_LOCK_PI2 13
// What the C library's locks hold while they have waiters.
#define CONTENDED 2
// A futex that times out sooner is a lock that is polled, as Python's GIL is every 5 ms.
#define LEAST_FUTEX_SLEEP_NS 10000000

// An enum wait_call for each slot.
__u8 calls[SYSCALL_SLOTS] = {};

struct call_site {
  __u64 arguments[SYSCALL_ARGUMENTS];
};

static __always_inline struct probe_registers* registers_of(task_t* task) {
  return (void*)bpf_task_pt_regs((void*)task);
}

static __noinline __u32 call_of(task_t* task, struct call_site* site) {
  if (!has_user_stack(task)) return CALL_NONE;
  struct probe_registers* registers = registers_of(task);
  const __s32 number = number_at_exit(registers);
  if (number < 0) return CALL_NONE;
  __u64 slot = slot_of(task, registers, number);
  read_arguments(registers, slot, site->arguments);
  barrier_var(slot);
  return slot < SYSCALL_SLOTS ? calls[slot] : CALL_OTHER;
}

static __always_inline int takes_fd(__u32 call) { return call >= CALL_READ && call <= CALL_ACCEPT; }

static __always_inline struct file___waits* file_of(task_t* task, __u32 fd) {
  struct fdtable* table = task->files->fdt;
  struct file___waits* file = 0;
  if (fd < table->max_fds) {
    bpf_probe_read_kernel(&file, sizeof(file), BPF_CORE_READ(table, fd) + fd);
  }
  return file;
}

static __noinline __u32 state_on_fd(task_t* task, __u32 fd) {
  struct file___waits* file = file_of(task, fd);
  const __u32 type = BPF_CORE_READ(file, f_inode, i_mode) & S_IFMT;
  if (type == S_IFSOCK) return STATE_NETWORK;
  if (type == S_IFIFO) return STATE_PIPE;
  return type == S_IFREG || type == S_IFDIR || type == S_IFBLK ? STATE_DISK : STATE_OTHER;
}

static __always_inline int is_mutex(const struct call_site* site) {
  const __u32 command = site->arguments[1] & FUTEX_COMMAND_MASK;
  return command == FUTEX_LOCK_PI || command == FUTEX_LOCK_PI2 ||
         (command == FUTEX_WAIT && (__u32)site->arguments[2] == CONTENDED);
}

// A state, with its reason in the second byte.
#define CAUSE(state, reason) ((state) | (reason) << 8)

static __always_inline __u32 cause_in_call(task_t* task, __u32 call, const struct call_site* site,
                                           int is_uninterruptible) {
  switch (call) {
    case CALL_READ:
      return CAUSE(state_on_fd(task, site->arguments[0]), REASON_INPUT);
    case CALL_WRITE:
      return CAUSE(state_on_fd(task, site->arguments[0]), REASON_OUTPUT);
    case CALL_ON_FD:
      return state_on_fd(task, site->arguments[0]);
    case CALL_ACCEPT:
      return CAUSE(STATE_NETWORK, REASON_REQUEST);
    case CALL_POLL:
      return CAUSE(STATE_OTHER, REASON_POLL);
    case CALL_FUTEX:
      return CAUSE(STATE_LOCK, is_mutex(site) ? REASON_MUTEX : REASON_FUTEX);
    case CALL_LOCK:
      return STATE_LOCK;
    case CALL_CHILD:
      return STATE_CHILD;
    case CALL_SLEEP:
      return CAUSE(STATE_SLEEP, REASON_TIMER);
    case CALL_PAUSE:
      return CAUSE(STATE_SLEEP, REASON_SIGNAL);
    case CALL_DISK:
      return is_uninterruptible ? STATE_DISK : STATE_OTHER;
    case CALL_MEMORY:
      return STATE_MEMORY;
    default:
      return STATE_OTHER;
  }
}

// For a task that blocks with the kernel's `task_state`. Sets the thread's call, and returns the
// cause as far as it can be told yet.
static __noinline __u32 cause_of_blocking(struct wait_thread* thread, task_t* task,
                                          __u32 task_state) {
  struct call_site site = {};
  const int is_stopped =
      (task_state & TASK_STOPPED_OR_TRACED) || (task->jobctl & JOBCTL_TRAP_FREEZE);
  const __u32 call = thread->call = is_stopped ? CALL_NONE : call_of(task, &site);
  if (!settings.blames) return STATE_OTHER;
  if (is_stopped) return STATE_STOPPED;
  const int is_uninterruptible = (task_state & TASK_UNINTERRUPTIBLE) != 0;
  if (has_user_stack(task) && number_at_exit(registers_of(task)) < 0) {
    return CAUSE(STATE_MEMORY, REASON_FAULT);
  }
  if (is_uninterruptible) {
    if (bpf_core_field_exists(task->in_memstall) &&
        BPF_CORE_READ_BITFIELD_PROBED(task, in_memstall)) {
      return CAUSE(STATE_MEMORY, REASON_RECLAIM);
    }
    if (BPF_CORE_READ_BITFIELD_PROBED(task, in_iowait)) return STATE_DISK;
  }
  if (task->flags & PF_NO_USER_CODE) return CAUSE(STATE_OTHER, REASON_INPUT);
  return cause_in_call(task, call, &site, is_uninterruptible);
}

// The task that a wakeup interrupts has nothing to do with it, unless it sent the packet.
static __always_inline int is_woken_by_current(const struct cpu_state* cpu, task_t* current) {
  if (cpu->in_timer || cpu->in_interrupt || current->pid == 0) return 0;
  return cpu->softirq == 0 ||
         (cpu->softirq == NET_RX_SOFTIRQ + 1 && cpu->sender == bpf_get_current_task());
}

// For a thread that was waiting for any of several things.
static __always_inline __u32 cause_by_waker(const struct cpu_state* cpu, __u32 cause) {
  if (cpu->in_timer || cpu->softirq == TIMER_SOFTIRQ + 1) return CAUSE(STATE_SLEEP, REASON_POLL);
  if (cpu->in_interrupt) return cause;
  if (cpu->softirq == NET_RX_SOFTIRQ + 1) return CAUSE(STATE_NETWORK, REASON_REQUEST);
  if (cpu->softirq == BLOCK_SOFTIRQ + 1) return STATE_DISK;
  if (!cpu->is_waker) return cause;
  struct call_site site = {};
  task_t* waker = current_task();
  const __u32 call = call_of(waker, &site);
  if (call == CALL_KILL) return CAUSE(STATE_LOCK, REASON_SIGNAL);
  const __u32 state = takes_fd(call) ? state_on_fd(waker, site.arguments[0]) : STATE_OTHER;
  if (state == STATE_NETWORK) return CAUSE(STATE_NETWORK, REASON_REQUEST);
  if (state == STATE_PIPE)
    return CAUSE(STATE_PIPE, call == CALL_READ ? REASON_OUTPUT : REASON_POLL);
  return cause;
}

static __noinline __u32 cause_at_wakeup(const struct wait_thread* thread,
                                        const struct cpu_state* cpu, __u64 length_ns) {
  const __u32 cause = CAUSE(thread->state, thread->reason), call = thread->call;
  if (cpu->is_waker && (current_task()->flags & PF_EXITING) && thread->reason != REASON_MUTEX &&
      (call == CALL_POLL || call == CALL_FUTEX || call == CALL_PAUSE)) {
    return STATE_CHILD;
  }
  if (cause == CAUSE(STATE_LOCK, REASON_FUTEX) && cpu->in_timer &&
      length_ns >= LEAST_FUTEX_SLEEP_NS) {
    return CAUSE(STATE_SLEEP, REASON_FUTEX);
  }
  const int is_open = thread->state == STATE_OTHER && (call == CALL_POLL || call == CALL_READ);
  return is_open ? cause_by_waker(cpu, cause) : cause;
}

static __always_inline __u64 throttled_time_of(struct cfs_rq___waits* queue) {
  return bpf_core_field_exists(queue->throttled_clock_self_time) ? queue->throttled_clock_self_time
                                                                 : queue->throttled_clock_pelt_time;
}

static __always_inline void join_queue(struct wait_thread* thread, task_t* task) {
  if (!settings.blames || !bpf_core_field_exists(struct cfs_rq___waits, throttle_count)) return;
  struct cfs_rq___waits* queue = task->se.cfs_rq;
  thread->queue = (__u64)queue;
  thread->throttled_before_ns = throttled_time_of(queue);
  thread->was_throttled = queue->throttle_count != 0;
}

// How much of a wait for a CPU was the doing of a cgroup's limit.
static __always_inline __u64 throttled_part(const struct wait_thread* thread, task_t* task,
                                            __u64 length_ns) {
  if (!settings.blames || !bpf_core_field_exists(struct cfs_rq___waits, throttle_count)) return 0;
  struct cfs_rq___waits* queue = task->se.cfs_rq;
  const __u64 measured_ns =
      thread->queue == (__u64)queue ? throttled_time_of(queue) - thread->throttled_before_ns : 0;
  if (measured_ns == 0) return thread->was_throttled ? length_ns : 0;
  return measured_ns < length_ns ? measured_ns : length_ns;
}
