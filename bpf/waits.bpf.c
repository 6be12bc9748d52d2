// Adds up each of a target's threads' time by state, and describes a sample of its waits. See
// daemon/kernel/waits/wait_reader.h.
#include "bpf/waits/budget.h"
#include "bpf/waits/details.h"
#include "bpf/waits/interrupts.h"
#include "bpf/waits/stacks.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";

// Every wakeup is followed by a short wait for a CPU, so these are always sampled.
#define LEAST_QUEUE_THRESHOLD_NS 200000
// A wakeup can overtake the switch that begins its wait, but not by more than this.
#define LONGEST_OVERTAKING_NS 1000000
#define MAX_CGROUP_DEPTH 32

static __always_inline int is_blocked(const struct wait_thread* thread) {
  return thread->state > STATE_THROTTLED && !thread->is_reclaiming;
}

static __always_inline void set_cause(struct wait_thread* thread, __u32 cause) {
  thread->reason = cause >> 8;
  *(volatile __u8*)&thread->state = cause;
}

// A wait in a page fault has no return from a system call at which to take it.
static __always_inline int has_stack_later(const struct wait_thread* thread, task_t* task) {
  return thread->call != CALL_NONE || (settings.sees_resumptions && has_user_stack(task));
}

// The time that a wait which ends now stands for; 0 if it is to have no record.
static __noinline __u64 weight_of(struct wait_thread* thread, task_t* task, __u64 now_ns) {
  if (!settings.lists_waits || now_ns <= thread->since_ns) return 0;
  const __u64 weight_ns =
      weigh(now_ns - thread->since_ns, thread->has_stack ? 0 : threshold_at(now_ns));
  if (weight_ns == 0 || !is_visible(thread, task)) return 0;
  if (!thread->has_stack) spend(now_ns, STACK_COST_NS);
  return weight_ns;
}

// Begins that record. It is inlined, since older verifiers follow only one test of the pointer.
static __always_inline struct detailed_wait* choose(struct wait_thread* thread, task_t* task,
                                                    __u64 now_ns, __u32 cause) {
  const __u64 weight_ns = weight_of(thread, task, now_ns);
  if (weight_ns == 0) return 0;
  struct detailed_wait* record = reserve(sizeof(*record));
  if (!record) return 0;
  describe_wait(&record->wait, thread, task, now_ns, cause);
  record->wait.weight_ns = weight_ns;
  // Its stack will be the same when it runs again, and can be read only in its own context.
  record->wait.awaits_stack = !thread->has_stack && has_stack_later(thread, task);
  thread->owes_stack |= record->wait.awaits_stack;
  return record;
}

static __noinline int end_queueing(struct wait_thread* thread, task_t* task, task_t* rival,
                                   __u64 end_ns, __u32 state) {
  if (end_ns <= thread->since_ns) return 0;
  __u64 threshold_ns = threshold_at(end_ns);
  if (threshold_ns < LEAST_QUEUE_THRESHOLD_NS) threshold_ns = LEAST_QUEUE_THRESHOLD_NS;
  const __u64 weight_ns =
      settings.lists_preemptions ? weigh(end_ns - thread->since_ns, threshold_ns) : 0;
  struct wait_record* wait = weight_ns && is_visible(thread, task) ? reserve(sizeof(*wait)) : 0;
  if (wait) {
    spend(end_ns, STACKLESS_COST_NS);
    describe_wait(wait, thread, task, end_ns, state);
    wait->weight_ns = weight_ns;
    if (settings.blames && state == STATE_RUNQUEUE) describe_other(wait, rival);
    submit(wait, sizeof(*wait));
  }
  charge(thread, state, end_ns);
  return 0;
}

static __always_inline void come_on(struct wait_thread* thread, task_t* task, task_t* previous,
                                    __u64 now_ns) {
  if (thread->is_reclaiming) return;
  if (is_blocked(thread) && thread->woken_early_ns + LONGEST_OVERTAKING_NS < thread->since_ns) {
    // Its wakeup was not watched for, or not reported.
    struct detailed_wait* record =
        choose(thread, task, now_ns, CAUSE(thread->state, thread->reason));
    if (record) {
      add_details(record, thread, task, 0);
      submit(record, sizeof(*record));
    }
    charge(thread, thread->state, now_ns);
  } else if (thread->state != STATE_RUNNING && now_ns > thread->since_ns) {
    const __u64 throttled_ns =
        is_blocked(thread) ? 0 : throttled_part(thread, task, now_ns - thread->since_ns);
    if (throttled_ns) {
      end_queueing(thread, task, previous, thread->since_ns + throttled_ns, STATE_THROTTLED);
    }
    end_queueing(thread, task, previous, now_ns, STATE_RUNQUEUE);
  }
  thread->woken_early_ns = thread->has_stack = 0;
  set_cause(thread, STATE_RUNNING);
}

// For the task that is running. Some kernels leave a switch unreported now and then, and the thread
// would seem to have been waiting ever since. The scheduler knows how long it has been back.
static __always_inline void notice_return(struct wait_thread* thread, task_t* task, __u64 now_ns) {
  if (thread->state == STATE_RUNNING || thread->is_reclaiming) return;
  const __u64 ran_ns = task->se.sum_exec_runtime - task->se.prev_sum_exec_runtime;
  if (ran_ns < now_ns) charge(thread, thread->state, now_ns - ran_ns);
  thread->woken_early_ns = thread->has_stack = 0;
  set_cause(thread, STATE_RUNNING);
}

static __always_inline void go_off(struct wait_thread* thread, task_t* task, struct cpu_state* cpu,
                                   __u32 task_state, __u64 now_ns) {
  if (thread->is_reclaiming && task->reclaim_state) return;
  thread->is_reclaiming = 0;
  charge(thread, STATE_RUNNING, now_ns);
  if (task_state == 0) {
    join_queue(thread, task);
    set_cause(thread, STATE_RUNQUEUE);
    return;
  }
  const __u32 cause = cause_of_blocking(thread, task, task_state);
  // While stacks are few they are taken at once, which also serves a wait that never ends.
  const int is_last_chance = has_user_stack(task) && !has_stack_later(thread, task);
  thread->has_stack = settings.lists_waits &&
                      (threshold_at(now_ns) == 0 || (is_last_chance && !is_ring_filling())) &&
                      is_visible(thread, task);
  if (thread->has_stack) {
    spend(now_ns, STACK_COST_NS);
    cpu->stack_kind = RECORD_STACK_BEFORE;
    cpu->stack_time_ns = thread->since_ns;
  }
  set_cause(thread, cause);
}

static __noinline int close_account(struct wait_thread* thread, task_t* task, __u64 now_ns) {
  charge(thread, STATE_RUNNING, now_ns);
  if (is_visible(thread, task)) send_account(thread, RECORD_THREAD_GONE, now_ns);
  forget(task);
  return 0;
}

SEC("tp_btf/sched_switch")
int tracerd_switch(__u64* arguments) {
  struct cpu_state* cpu = this_cpu();
  const struct target_rule* rule = the_target_rule();
  if (!cpu || !rule || !shared.is_recording) return 0;
  cpu->sender = cpu->softirq = cpu->in_timer = cpu->in_interrupt = 0;
  task_t *previous = (void*)arguments[1], *next = (void*)arguments[2];
  const __u32 task_state = (__u8)arguments[0] ? 0 : arguments[3];
  struct wait_thread* leaving = previous->pid ? thread_of(previous) : 0;
  struct wait_thread* coming = next->pid ? thread_of(next) : 0;
  // A thread can be moved into or out of a cgroup.
  const int may_have_moved = previous->pid != 0 && rule->kind == TARGET_CGROUP;
  const int is_inside = may_have_moved ? current_is_in_target(rule) : leaving != 0;
  if (!leaving && !coming && !is_inside) return 0;

  const __u64 now_ns = bpf_ktime_get_ns();
  if (coming) come_on(coming, next, previous, now_ns);
  if (!leaving && is_inside) leaving = track(previous, now_ns, STATE_RUNNING);
  if (!leaving) return 0;
  notice_return(leaving, previous, now_ns);
  if ((task_state & TASK_DEAD) || !is_inside) {
    close_account(leaving, previous, now_ns);
  } else {
    go_off(leaving, previous, cpu, task_state, now_ns);
  }
  return 0;
}

SEC("tp_btf/sched_waking")
int tracerd_waking(__u64* arguments) {
  task_t* task = (void*)arguments[0];
  struct wait_thread* thread = thread_of(task);
  if (!thread || !shared.is_recording) return 0;
  if (!is_blocked(thread)) {
    thread->woken_early_ns = bpf_ktime_get_ns();
    return 0;
  }
  struct cpu_state* cpu = this_cpu();
  if (!cpu) return 0;
  const __u64 now_ns = bpf_ktime_get_ns();
  // It was not waiting for whatever kills it.
  const int is_killed = (task->pending.signal.sig[0] & SIGKILL_BIT) != 0;
  if (is_killed && current_task()->tgid == task->tgid) {
    struct wait_thread* killer = thread_of(current_task());
    if (killer) killer->ends_process = 1;
  }
  cpu->is_waker = !is_killed && is_woken_by_current(cpu, current_task());
  const __u32 cause = is_killed ? CAUSE(thread->state, thread->reason)
                                : cause_at_wakeup(thread, cpu, now_ns - thread->since_ns);
  struct detailed_wait* record = choose(thread, task, now_ns, cause);
  if (record) {
    const int needs_socket = thread->call == CALL_POLL && (__u8)cause == STATE_NETWORK;
    add_details(record, thread, task, needs_socket ? socket_that_woke(cpu) : 0);
    if (cpu->is_waker && describe_other(&record->wait, current_task())) {
      cpu->stack_kind = RECORD_STACK_OF_WAKER;
      // So that it is read before the wait.
      cpu->stack_time_ns = now_ns - 1;
      cpu->woken_tid = thread->task.tid;
    }
    submit(record, sizeof(*record));
  }
  charge(thread, (__u8)cause, now_ns);
  join_queue(thread, task);
  set_cause(thread, STATE_RUNQUEUE);
  return 0;
}

// Follows each of the two above, whose kind of program cannot pass on to a runtime's.
SEC("raw_tp")
int tracerd_stack(void* context) {
  struct cpu_state* cpu = this_cpu();
  if (!cpu || cpu->stack_kind == 0) return 0;
  const __u32 kind = cpu->stack_kind;
  cpu->stack_kind = 0;
  const struct wait_thread* thread = thread_of(current_task());
  if (thread) {
    send_stack(context, DRAFT_IN_SCHEDULER, thread, kind, cpu->stack_time_ns, cpu->woken_tid);
  }
  return 0;
}

// Runs when a thread is back on a CPU, or on older kernels when its system call returns.
SEC("raw_tp")
int tracerd_resumed(void* context) {
  struct wait_thread* thread = thread_of(current_task());
  if (!thread || !thread->owes_stack) return 0;
  thread->owes_stack = 0;
  if (is_visible(thread, current_task())) {
    send_stack(context, DRAFT_AT_RETURN, thread, RECORD_STACK_AFTER, bpf_ktime_get_ns(), 0);
  }
  return 0;
}

// Time in reclaim is a wait for memory, whether the thread runs or sleeps meanwhile.
SEC("raw_tp")
int tracerd_reclaim(void* context) {
  struct wait_thread* thread = thread_of(current_task());
  if (!thread || !shared.is_recording || thread->is_reclaiming) return 0;
  thread->is_reclaiming = 1;
  charge(thread, STATE_RUNNING, bpf_ktime_get_ns());
  set_cause(thread, CAUSE(STATE_MEMORY, REASON_RECLAIM));
  return 0;
}

SEC("raw_tp")
int tracerd_freed(void* context) {
  task_t* task = current_task();
  struct wait_thread* thread = thread_of(task);
  if (!thread || !thread->is_reclaiming) return 0;
  const __u64 now_ns = bpf_ktime_get_ns();
  struct detailed_wait* record = choose(thread, task, now_ns, CAUSE(STATE_MEMORY, REASON_RECLAIM));
  if (record) {
    add_details(record, thread, task, 0);
    thread->owes_stack = record->wait.awaits_stack = 1;
    submit(record, sizeof(*record));
  }
  charge(thread, STATE_MEMORY, now_ns);
  set_cause(thread, STATE_RUNNING);
  thread->is_reclaiming = 0;
  if (*(volatile __u8*)&thread->owes_stack) {
    thread->owes_stack = 0;
    send_stack(context, DRAFT_IN_RECLAIM, thread, RECORD_STACK_AFTER, now_ns, 0);
  }
  return 0;
}

SEC("tp_btf/sched_wakeup_new")
int tracerd_born(__u64* arguments) {
  task_t* task = (void*)arguments[0];
  const struct target_rule* rule = the_target_rule();
  if (!rule || !shared.is_recording) return 0;
  // The iterator may have found it first, or an earlier task at this address.
  if (thread_of(task)) forget(task);
  const int is_inside = rule->kind == TARGET_PROCESSES || rule->kind == TARGET_THREADS
                            ? is_member(rule, ids_of_task(rule, (void*)task))
                            : current_is_in_target(rule);
  const __u64 now_ns = is_inside ? bpf_ktime_get_ns() : 0;
  struct wait_thread* thread = is_inside ? track(task, now_ns, STATE_RUNQUEUE) : 0;
  if (!thread) return 0;
  join_queue(thread, task);
  struct wait_record* wait = settings.blames && settings.lists_waits ? reserve(sizeof(*wait)) : 0;
  if (!wait) return 0;
  describe_wait(wait, thread, task, now_ns, CAUSE(STATE_OTHER, REASON_BIRTH));
  describe_other(wait, current_task());
  submit(wait, sizeof(*wait));
  return 0;
}

// It runs after the program that keeps the target's members.
SEC("raw_tp/sched_process_exec")
int tracerd_execed(void* context) {
  const struct target_rule* rule = the_target_rule();
  if (!rule || !shared.is_recording) return 0;
  task_t* task = current_task();
  struct wait_thread* thread = thread_of(task);
  if (!current_is_in_target(rule)) {
    if (thread) forget(task);
  } else if (!thread) {
    track(task, bpf_ktime_get_ns(), STATE_RUNNING);
  } else if (tracerd_may_see(bpf_get_current_task())) {
    identify(&thread->task, task);
  }
  return 0;
}

SEC("raw_tp/task_rename")
int tracerd_named(struct bpf_raw_tracepoint_args* context) {
  const __u64 task = context->args[0];
  struct wait_thread* thread = thread_of((void*)task);
  if (!thread) return 0;
  if (!tracerd_may_see(task)) {
    thread->is_hidden = 1;
    return 0;
  }
  bpf_probe_read_kernel_str(thread->task.comm, sizeof(thread->task.comm), (void*)context->args[1]);
  return 0;
}

// The session may end before the thread's last switch.
SEC("raw_tp/sched_process_exit")
int tracerd_exiting(void* context) {
  struct wait_thread* thread = thread_of(current_task());
  if (!thread || !shared.is_recording || thread->is_hidden) return 0;
  const __u64 now_ns = bpf_ktime_get_ns();
  notice_return(thread, current_task(), now_ns);
  send_account(thread, RECORD_THREAD_EXIT, now_ns);
  return 0;
}

static __always_inline int is_in_target(const struct target_rule* rule, task_t* task) {
  if (rule->kind == TARGET_EVERYONE) return 1;
  if (rule->kind != TARGET_CGROUP) return is_member(rule, ids_of_task(rule, (void*)task));
  struct cgroup___waits* group = BPF_CORE_READ(task, cgroups, dfl_cgrp);
  for (int depth = 0; depth < MAX_CGROUP_DEPTH && group; ++depth) {
    if (BPF_CORE_READ(group, kn, id) == settings.cgroup_id) return 1;
    group = (void*)BPF_CORE_READ(group, self.parent);
  }
  return 0;
}

static __always_inline struct wait_thread* adopt(task_t* task, __u64 now_ns) {
  const __u32 task_state = task->__state;
  const __u32 state = BPF_CORE_READ(task, on_cpu) ? STATE_RUNNING
                      : task_state == 0           ? STATE_RUNQUEUE
                                                  : STATE_OTHER;
  struct wait_thread* thread = track(task, now_ns, state);
  if (!thread || state == STATE_RUNNING) return thread;
  // It may have moved on before it had an account to show that.
  const __u32 cause =
      task->__state == 0 ? STATE_RUNQUEUE : cause_of_blocking(thread, task, task->__state);
  if (thread->since_ns != now_ns || thread->state != state) return thread;
  join_queue(thread, task);
  set_cause(thread, BPF_CORE_READ(task, on_cpu) ? STATE_RUNNING : cause);
  return thread;
}

// Only the session's thread runs the iterator.
struct thread_record listed_thread = {};
struct detailed_wait listed_wait = {};

// Lists the accounts, and opens one for each thread of the target that has none.
SEC("iter/task")
int tracerd_threads(struct bpf_iter__task* context) {
  task_t* task = (void*)context->task;
  const struct target_rule* rule = the_target_rule();
  if (!task || !rule) return 0;
  struct wait_thread* thread = thread_of(task);
  if (!thread && is_in_target(rule, task)) thread = adopt(task, bpf_ktime_get_ns());
  if (!thread || !is_visible(thread, task)) return 0;
  thread->cgroup_id = cgroup_id_of(task);
  struct wait_thread* copy = &listed_thread.thread;
  bpf_probe_read_kernel(copy, sizeof(*copy), thread);
  copy->since_ns = *(volatile __u64*)&thread->since_ns;
  // See notice_return. The next switch puts the split right.
  if (BPF_CORE_READ(task, on_cpu) && !copy->is_reclaiming) set_cause(copy, STATE_RUNNING);
  if (copy->state == STATE_RUNQUEUE && copy->was_throttled) copy->state = STATE_THROTTLED;
  listed_thread.tag.kind = RECORD_THREAD;
  listed_thread.time_ns = bpf_ktime_get_ns();
  bpf_seq_write(context->meta->seq, &listed_thread, sizeof(listed_thread));
  if (!shared.wants_open_waits || copy->state == STATE_RUNNING || copy->is_reclaiming) return 0;
  describe_wait(&listed_wait.wait, copy, task, listed_thread.time_ns,
                CAUSE(copy->state, copy->reason));
  copy->has_stack = 0;
  add_details(&listed_wait, copy, task, 0);
  bpf_seq_write(context->meta->seq, &listed_wait, sizeof(listed_wait));
  return 0;
}
