// Processes as they run a program, and as they exit.
#pragma once

#include <asm-generic/errno-base.h>

#include "bpf/watch/settings.h"

#define PF_KTHREAD 0x00200000
#define SIGNAL_GROUP_EXIT 4

struct linux_binprm___watch {
  const char* filename;
} RELOCATED;

struct mm_struct___watch {
  unsigned long arg_start, arg_end;
} RELOCATED;

struct signal_struct___watch {
  int nr_threads;
  int group_exit_code;
  unsigned int flags;
} RELOCATED;

struct task_struct___watch {
  unsigned int flags;
  int exit_code;
  __u64 start_time, self_exec_id;
  struct task_struct* real_parent;
  struct task_struct___watch* group_leader;
  struct mm_struct___watch* mm;
  struct signal_struct___watch* signal;
} RELOCATED;

struct exec_draft {
  struct watch_exec record;
  char text[WATCH_MAX_PATH_BYTES + WATCH_MAX_ARGUMENT_BYTES];
};

// A process, up to its next exec.
struct process_key {
  __u64 pid, start_ns, exec_id;
};

KEYED_MAP(exec_drafts, BPF_MAP_TYPE_PERCPU_ARRAY, __u32, struct exec_draft, 1);
// Threads that exit together can each find that none is left alive. The first one reports.
KEYED_MAP(reported_exits, BPF_MAP_TYPE_LRU_HASH, struct process_key, __u8, 4096);
// Nor need the last one still be in the target: an earlier thread may have taken the process out.
KEYED_MAP(ending_members, BPF_MAP_TYPE_LRU_HASH, struct process_key, __u8, 4096);

static __always_inline __u32 parent_of(const struct target_rule* rule,
                                       struct task_struct___watch* task) {
  return ids_of_task(rule, BPF_CORE_READ(task, real_parent)) >> 32;
}

SEC("raw_tp/sched_process_exec")
int tracerd_execs(struct bpf_raw_tracepoint_args* context) {
  const __u32 first = 0;
  const struct target_rule* rule = the_target_rule();
  struct exec_draft* draft = bpf_map_lookup_elem(&exec_drafts, &first);
  if (!rule || !draft || !target_allows_current()) return 0;
  if (settings.command_start_ns == 0 && ids_of_current(rule) >> 32 == settings.command_pid) {
    settings.command_start_ns = bpf_ktime_get_ns();
  }
  if (!wants(WATCH_EXEC)) return 0;
  struct task_struct___watch* task = (void*)bpf_get_current_task();
  describe_current(rule, &draft->record.head.task);
  draft->record.head.kind = WATCH_EXEC;
  draft->record.parent = parent_of(rule, task);
  draft->record.uid = bpf_get_current_uid_gid();

  struct linux_binprm___watch* program = (void*)context->args[2];
  __u64 path_bytes = bpf_probe_read_kernel_str(draft->text, WATCH_MAX_PATH_BYTES,
                                               BPF_CORE_READ(program, filename));
  if (path_bytes > WATCH_MAX_PATH_BYTES) path_bytes = 0;
  LIMIT(path_bytes, WATCH_MAX_PATH_BYTES);
  // The kernel has just written the arguments, so their pages are in memory.
  const __u64 start = BPF_CORE_READ(task, mm, arg_start);
  const __u64 all_bytes = BPF_CORE_READ(task, mm, arg_end) - start;
  __u64 bytes = all_bytes;
  LIMIT(bytes, WATCH_MAX_ARGUMENT_BYTES);
  if (bpf_probe_read_user(draft->text + path_bytes, bytes, (void*)start) != 0) bytes = 0;
  draft->record.path_bytes = path_bytes;
  draft->record.is_cut = bytes != all_bytes;
  __u64 text_bytes = path_bytes + bytes;
  LIMIT(text_bytes, sizeof(draft->text));
  send_record(&draft->record.head, sizeof(draft->record) + text_bytes);
  return 0;
}

// Older kernels have freed the task's memory by now, and with it part of the ptrace rule. Then the
// ids decide: a member has passed the whole rule at each exec, and its status is for its parent.
static __always_inline int caller_may_see_exit(const struct target_rule* rule, void* any_task) {
  struct cred___rule* cred = BPF_CORE_READ((struct task_struct___rule*)any_task, real_cred);
  return caller_may_trace(rule, any_task) ||
         (is_id(&cred->uid, rule->uid) && is_id(&cred->euid, rule->uid) &&
          is_id(&cred->suid, rule->uid));
}

static __always_inline int claims_exit(struct task_struct___watch* task,
                                       const struct process_key* key) {
  const __u8 seen = 1;
  if (BPF_CORE_READ(task, signal, nr_threads) == 1)
    return !bpf_map_lookup_elem(&reported_exits, key);
  return (int)bpf_map_update_elem(&reported_exits, key, &seen, BPF_NOEXIST) != -EEXIST;
}

SEC("raw_tp/sched_process_exit")
int tracerd_exits(void* context) {
  const struct target_rule* rule = the_target_rule();
  struct task_struct___watch* task = (void*)bpf_get_current_task();
  if (!rule || settings.kinds == 0 || (BPF_CORE_READ(task, flags) & PF_KTHREAD)) return 0;
  struct task_struct___watch* leader = BPF_CORE_READ(task, group_leader);
  const struct process_key key = {bpf_get_current_pid_tgid() >> 32,
                                  BPF_CORE_READ(leader, start_time),
                                  BPF_CORE_READ(task, self_exec_id)};
  const int is_in_target = current_is_in_target(rule);
  if (!is_last_thread(task)) {
    const __u8 seen = 1;
    if (is_in_target && rule->kind == TARGET_PROCESSES) {
      bpf_map_update_elem(&ending_members, &key, &seen, BPF_NOEXIST);
    }
    return 0;
  }
  if (!wants(WATCH_EXIT) || (!is_in_target && !bpf_map_lookup_elem(&ending_members, &key)))
    return 0;
  if (!caller_may_see_exit(rule, task) || !claims_exit(task, &key)) return 0;
  const __u64 start_ns = settings.command_start_ns > key.start_ns && settings.command_pid != 0
                             ? settings.command_start_ns
                             : key.start_ns;
  struct watch_exit record = {.head.kind = WATCH_EXIT,
                              .lifetime_ns = bpf_ktime_get_ns() - start_ns,
                              .parent = parent_of(rule, task),
                              .uid = bpf_get_current_uid_gid()};
  record.status = BPF_CORE_READ(task, signal, flags) & SIGNAL_GROUP_EXIT
                      ? BPF_CORE_READ(task, signal, group_exit_code)
                      : BPF_CORE_READ(task, exit_code);
  if (settings.failed && record.status == 0) return 0;
  describe_current(rule, &record.head.task);
  // The last thread to go may have a name of its own.
  record.head.task.tid = record.head.task.pid;
  BPF_CORE_READ_INTO(&record.head.task.comm, (struct task_struct*)leader, comm);
  send_record(&record.head, sizeof(record));
  return 0;
}
