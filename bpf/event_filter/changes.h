// Reports the forks, execs, exits and new names of the target's tasks, and of no others.
#pragma once

#include "bpf/event_filter/mappings.h"

#define ENDED_PROCESSES 256

// A process leaves the target at its last thread's exit, which the others' reports may yet follow.
struct {
  __u64 signal;
  __u64 pid;
} ended[ENDED_PROCESSES] = {};

static __always_inline __u64 ended_slot(__u64 pid) {
  asm volatile("%0 &= %1" : "+r"(pid) : "i"(ENDED_PROCESSES - 1));
  return pid;
}

static __always_inline struct change_record change_of(enum change_kind kind, __u64 ids) {
  return (struct change_record){.kind = kind, .pid = ids >> 32, .tid = ids};
}

SEC("raw_tp/sched_process_fork")
int tracerd_forked(struct bpf_raw_tracepoint_args* context) {
  const struct target_rule* rule = the_target_rule();
  if (!rule) return 0;
  const __u64 parent = ids_of_current(rule), child = ids_of_task(rule, (void*)context->args[1]);
  // The next process with an ended one's pid can also be given the same memory in the kernel.
  const __u64 slot = ended_slot(child >> 32);
  if (ended[slot].pid == child >> 32) ended[slot].signal = 0;
  if (!is_member(rule, parent)) return 0;
  struct change_record record = change_of(CHANGE_FORK, child);
  record.parent_pid = parent >> 32;
  record.parent_tid = parent;
  const int is_process = record.pid != record.parent_pid;
  if (is_process && !rule->follows_children) return 0;
  output_change(context, &record);
  if (is_process) start_mappings(record.pid);
  return 0;
}

SEC("raw_tp/task_rename")
int tracerd_renamed(struct bpf_raw_tracepoint_args* context) {
  const struct target_rule* rule = the_target_rule();
  if (!rule) return 0;
  void* task = (void*)context->args[0];
  const __u64 ids = ids_of_task(rule, task);
  if (!is_member(rule, ids) || !caller_may_trace(rule, task)) return 0;
  struct change_record record = change_of(CHANGE_RENAME, ids);
  bpf_probe_read_kernel_str(record.comm, sizeof(record.comm), (void*)context->args[1]);
  output_change(context, &record);
  return 0;
}

SEC("raw_tp/sched_process_exec")
int tracerd_ran(void* context) {
  const struct target_rule* rule = the_target_rule();
  if (!rule) return 0;
  const __u64 ids = ids_of_current(rule);
  if (!is_member(rule, ids)) return 0;
  struct change_record record = change_of(CHANGE_EXEC, ids);
  if (detaches_at_exec(rule, (void*)bpf_get_current_task())) {
    record.kind = CHANGE_DETACH;
    output_change(context, &record);
    bpf_map_delete_elem(&known_sizes, &record.pid);
    bpf_map_delete_elem(&sampled_threads, &record.tid);
    return 0;
  }
  bpf_get_current_comm(record.comm, sizeof(record.comm));
  output_change(context, &record);
  start_mappings(record.pid);
  return 0;
}

SEC("raw_tp/sched_process_exit")
int tracerd_ended(void* context) {
  const struct target_rule* rule = the_target_rule();
  if (!rule) return 0;
  struct task_struct___ids* task = (void*)bpf_get_current_task();
  const __u64 ids = ids_of_current(rule);
  const __u64 pid = ids >> 32, signal = (__u64)BPF_CORE_READ(task, signal);
  const __u64 slot = ended_slot(pid);
  if (!is_member(rule, ids) && (ended[slot].pid != pid || ended[slot].signal != signal)) return 0;
  struct change_record record = change_of(CHANGE_EXIT, ids);
  output_change(context, &record);
  if (settings.some_threads) bpf_map_delete_elem(&sampled_threads, &record.tid);
  if (is_last_thread(task)) {
    ended[slot].pid = pid;
    ended[slot].signal = signal;
    bpf_map_delete_elem(&known_sizes, &record.pid);
  }
  return 0;
}
