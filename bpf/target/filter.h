// Tells any program whether a task is in its session's target, and the caller's to trace. The
// daemon's side is daemon/kernel/bpf/target_filter.h.
#pragma once

#include "bpf/target/ptrace_rule.h"

#define TARGET_MAP(name, map_type, value_bytes) \
  struct {                                      \
    __uint(type, map_type);                     \
    __uint(max_entries, 1);                     \
    __uint(key_size, 4);                        \
    __uint(value_size, value_bytes);            \
  } name SEC(".maps")

// TargetFilter::ShareWith replaces these. A member is a process, or a thread in a target of
// threads.
TARGET_MAP(target_rules, BPF_MAP_TYPE_ARRAY, sizeof(struct target_rule));
TARGET_MAP(target_members, BPF_MAP_TYPE_HASH, sizeof(enum target_member));
TARGET_MAP(target_cgroup, BPF_MAP_TYPE_CGROUP_ARRAY, 4);

// The index of PIDTYPE_TGID.
#define PROCESS_PID 1

struct upid___ids {
  int nr;
  void* ns;
} RELOCATED;

struct signal_struct___ids {
  struct pid* pids[PROCESS_PID + 1];
  struct {
    int counter;
  } live;
} RELOCATED;

struct task_struct___ids {
  struct signal_struct___ids* signal;
} RELOCATED;

static __always_inline struct target_rule* the_target_rule(void) {
  const __u32 first = 0;
  return bpf_map_lookup_elem(&target_rules, &first);
}

static __always_inline struct upid___ids* id_at_level(struct pid* pid, __u64 level) {
  return (void*)&pid->numbers + level * bpf_core_type_size(struct upid___ids);
}

static __always_inline __u32 id_for_daemon(const struct target_rule* rule, struct pid* pid) {
  if (BPF_CORE_READ(pid, level) < rule->pid_level) return 0;
  struct upid___ids* id = id_at_level(pid, rule->pid_level);
  return (__u64)BPF_CORE_READ(id, ns) == rule->pid_namespace ? BPF_CORE_READ(id, nr) : 0;
}

// The process's id above the thread's, in the daemon's pid namespace; 0 for a task outside it.
static __always_inline __u64 ids_of_task(const struct target_rule* rule, struct task_struct* task) {
  if (rule->pid_level == 0) {
    return (__u64)BPF_CORE_READ(task, tgid) << 32 | (__u32)BPF_CORE_READ(task, pid);
  }
  struct task_struct___ids* shared = (void*)task;
  return (__u64)id_for_daemon(rule, BPF_CORE_READ(shared, signal, pids[PROCESS_PID])) << 32 |
         id_for_daemon(rule, BPF_CORE_READ(task, thread_pid));
}

static __always_inline __u64 ids_of_current(const struct target_rule* rule) {
  return rule->pid_level == 0 ? bpf_get_current_pid_tgid()
                              : ids_of_task(rule, (void*)bpf_get_current_task());
}

// For a task that is exiting.
static __always_inline int is_last_thread(void* task) {
  return BPF_CORE_READ((struct task_struct___ids*)task, signal, live.counter) == 0;
}

static __always_inline __u32 member_key(const struct target_rule* rule, __u64 ids) {
  return rule->kind == TARGET_THREADS ? ids : ids >> 32;
}

// For a target of processes or threads.
static __always_inline int is_member(const struct target_rule* rule, __u64 ids) {
  const __u32 key = member_key(rule, ids);
  const enum target_member* member = bpf_map_lookup_elem(&target_members, &key);
  return member && *member == TARGET_FOLLOWED;
}

static __always_inline int caller_may_trace(const struct target_rule* rule, void* task) {
  return !rule->own_tasks_only || passes_ptrace_rule(rule, task);
}

// The kernel ends a task's perf events at an exec that leaves it not dumpable. So does the filter,
// for good, even if the program later gives up its privileges.
static __always_inline int detaches_at_exec(const struct target_rule* rule, void* task) {
  if (!rule->own_tasks_only && !rule->ends_with_perf_events) return 0;
  return !is_dumpable(task) || !caller_may_trace(rule, task);
}

// Leaves out the ptrace rule, so it is only for programs that scope `own` never gets.
static __always_inline int current_is_in_target(const struct target_rule* rule) {
  if (rule->kind == TARGET_EVERYONE) return 1;
  if (rule->kind == TARGET_CGROUP) return bpf_current_task_under_cgroup(&target_cgroup, 0) == 1;
  return is_member(rule, ids_of_current(rule));
}

// Whether the current task is in the target, and the caller may trace it at this moment.
static __always_inline int target_allows_current(void) {
  const struct target_rule* rule = the_target_rule();
  return rule && current_is_in_target(rule) &&
         caller_may_trace(rule, (void*)bpf_get_current_task());
}
