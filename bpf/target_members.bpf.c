// Keeps the map of a target's processes or threads, as they fork, exec and exit.
#include "bpf/target/filter.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";

// Children for which the map had no room.
__u64 unfollowed = 0;
// The last member that an exec took out.
__u32 last_detached = 0;

// The daemon runs this on its own thread.
SEC("raw_tp")
int tracerd_where(void* context) {
  struct target_rule* rule = the_target_rule();
  if (!rule) return 0;
  struct pid* pid = BPF_CORE_READ((struct task_struct*)bpf_get_current_task(), thread_pid);
  const __u32 level = BPF_CORE_READ(pid, level);
  struct upid___ids* id = id_at_level(pid, level);
  rule->pid_namespace = (__u64)BPF_CORE_READ(id, ns);
  rule->pid_level = level;
  return 0;
}

SEC("raw_tp/sched_process_fork")
int tracerd_fork(struct bpf_raw_tracepoint_args* context) {
  const struct target_rule* rule = the_target_rule();
  if (!rule) return 0;
  const __u64 ids = ids_of_task(rule, (void*)context->args[1]);
  const __u32 child = ids, parent = ids_of_current(rule) >> 32;
  const enum target_member* found = bpf_map_lookup_elem(&target_members, &parent);
  if (found && rule->follows_children && child == ids >> 32) {
    const enum target_member state = *found;
    if (bpf_map_update_elem(&target_members, &child, &state, BPF_ANY) != 0) {
      __sync_fetch_and_add(&unfollowed, 1);
    }
  } else if (bpf_map_lookup_elem(&target_members, &child)) {
    // The id's last holder exited just as the daemon added it.
    bpf_map_delete_elem(&target_members, &child);
  }
  return 0;
}

SEC("raw_tp/sched_process_exec")
int tracerd_exec(void* context) {
  const struct target_rule* rule = the_target_rule();
  if (!rule) return 0;
  const __u32 key = member_key(rule, ids_of_current(rule));
  enum target_member* member = bpf_map_lookup_elem(&target_members, &key);
  if (!member) return 0;
  if (detaches_at_exec(rule, (void*)bpf_get_current_task())) {
    bpf_map_delete_elem(&target_members, &key);
    last_detached = key;
  } else {
    *member = TARGET_FOLLOWED;
  }
  return 0;
}

// An id is forgotten before another task can be given it.
SEC("raw_tp/sched_process_exit")
int tracerd_exit(void* context) {
  const struct target_rule* rule = the_target_rule();
  if (!rule) return 0;
  const __u32 key = member_key(rule, ids_of_current(rule));
  if (!bpf_map_lookup_elem(&target_members, &key)) return 0;
  if (rule->kind == TARGET_THREADS || is_last_thread((void*)bpf_get_current_task())) {
    bpf_map_delete_elem(&target_members, &key);
  }
  return 0;
}
