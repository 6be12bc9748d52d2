// Notes each process's user, cgroup and name whenever it starts, runs a program, moves or exits.
// See daemon/labels/task_journal.h.
#include "bpf/task_journal.h"

#include "bpf/kernel_types.h"
#include "bpf/target/ptrace_rule.h"

#define MAX_CGROUP_DEPTH 48

char LICENSE[] SEC("license") = "Dual BSD/GPL";

const volatile struct journal_settings settings = {};
__u64 lost = 0;

struct kernfs_node___journal {
  const char* name;
  __u64 id;
} RELOCATED;

// A cgroup starts with its own state, so the parent's state is at the parent's address.
struct cgroup_subsys_state___journal {
  void* parent;
} RELOCATED;

struct cgroup___journal {
  struct cgroup_subsys_state___journal self;
  int level;
  struct kernfs_node___journal* kn;
} RELOCATED;

struct css_set___journal {
  struct cgroup___journal* dfl_cgrp;
} RELOCATED;

struct cred___journal {
  struct {
    __u32 val;
  } euid, egid;
} RELOCATED;

struct signal_struct___journal {
  struct {
    int counter;
  } live;
} RELOCATED;

struct mm_struct___journal {
  unsigned long arg_end;
} RELOCATED;

struct task_struct___journal {
  struct task_struct* real_parent;
  struct mm_struct___journal* mm;
  struct css_set___journal* cgroups;
  struct cred___journal* real_cred;
  struct signal_struct___journal* signal;
} RELOCATED;

struct draft {
  struct journal_entry entry;
  char path[JOURNAL_PATH_BYTES + JOURNAL_NAME_BYTES];
};

struct {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
} entries SEC(".maps");

// One for each program, since one may preempt another.
struct {
  __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
  __uint(max_entries, JOURNAL_CHANGES);
  __type(key, __u32);
  __type(value, struct draft);
} drafts SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(map_flags, BPF_F_NO_PREALLOC);
  __type(key, __u32);
  __type(value, __u32);
} followed SEC(".maps");

static __always_inline int is_followed(__u32 pid) {
  return !settings.only_followed || bpf_map_lookup_elem(&followed, &pid);
}

static __always_inline struct cgroup___journal* parent_of(struct cgroup___journal* cgroup) {
  return BPF_CORE_READ(cgroup, self.parent);
}

// It is global, so that the kernel verifies its loops only once. `new_name` may be 0.
__noinline int tracerd_note(__u32 change, __u64 task_address, __u64 new_name) {
  struct draft* draft = bpf_map_lookup_elem(&drafts, &change);
  if (!draft) return 0;
  struct task_struct* task = (void*)task_address;
  struct task_struct___journal* same = (void*)task_address;

  struct cgroup___journal* cgroup = BPF_CORE_READ(same, cgroups, dfl_cgrp);
  int is_wanted = settings.cgroup == 0;
  for (int i = 0; i < MAX_CGROUP_DEPTH && BPF_CORE_READ(cgroup, level) > JOURNAL_LEVELS; ++i) {
    cgroup = parent_of(cgroup);
  }
  __u64 used = 0;
  for (int i = 0; i < JOURNAL_LEVELS && BPF_CORE_READ(cgroup, level) > 0; ++i) {
    if (!is_wanted) is_wanted = BPF_CORE_READ(cgroup, kn, id) == settings.cgroup;
    used += bpf_probe_read_kernel_str(draft->path + used, JOURNAL_NAME_BYTES,
                                      BPF_CORE_READ(cgroup, kn, name));
    asm volatile("" : "+r"(used));
    used &= JOURNAL_PATH_BYTES - 1;
    cgroup = parent_of(cgroup);
  }
  if (!is_wanted) return 0;

  struct journal_entry* entry = &draft->entry;
  entry->time_ns = bpf_ktime_get_ns();
  entry->change = change;
  entry->pid = BPF_CORE_READ(task, tgid);
  entry->uid = BPF_CORE_READ(same, real_cred, euid.val);
  entry->has_path = BPF_CORE_READ(cgroup, level) == 0;
  if (settings.finds_owners) {
    entry->parent = BPF_CORE_READ(same, real_parent, tgid);
    entry->gid = BPF_CORE_READ(same, real_cred, egid.val);
    const struct target_rule rule = {.uid = entry->uid,
                                     .gid = entry->gid,
                                     .harmless_capabilities = settings.harmless_capabilities};
    // An exec renames the process before it has its arguments, and before it has its new ids.
    const int is_in_exec = BPF_CORE_READ(same, mm, arg_end) == 0;
    entry->has_owner =
        entry->uid != 0 && !is_in_exec && is_dumpable(task) && passes_ptrace_rule(&rule, task);
  }
  struct task_struct* leader = BPF_CORE_READ(task, group_leader);
  bpf_probe_read_kernel_str(entry->name, sizeof(entry->name),
                            new_name ? (void*)new_name : (void*)&leader->comm);

  const int is_crowded = bpf_ringbuf_query(&entries, BPF_RB_AVAIL_DATA) >= settings.wake_at_bytes;
  if (bpf_ringbuf_output(&entries, draft, sizeof(*entry) + used,
                         is_crowded ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP) != 0) {
    __sync_fetch_and_add(&lost, 1);
  }
  return 0;
}

// The id of the process that `task` leads, or 0.
static __always_inline __u32 process_led_by(__u64 task_address) {
  struct task_struct* task = (void*)task_address;
  const __u32 pid = BPF_CORE_READ(task, tgid);
  return BPF_CORE_READ(task, pid) == pid ? pid : 0;
}

SEC("raw_tp/sched_process_fork")
int tracerd_born(struct bpf_raw_tracepoint_args* context) {
  if (!is_followed(bpf_get_current_pid_tgid() >> 32)) return 0;
  const __u32 child = process_led_by(context->args[1]);
  if (child == 0) return 0;
  if (settings.only_followed && bpf_map_update_elem(&followed, &child, &child, BPF_ANY) != 0) {
    __sync_fetch_and_add(&lost, 1);
  }
  return tracerd_note(JOURNAL_FORK, context->args[1], 0);
}

SEC("raw_tp/sched_process_exec")
int tracerd_ran(void* context) {
  if (!is_followed(bpf_get_current_pid_tgid() >> 32)) return 0;
  return tracerd_note(JOURNAL_EXEC, bpf_get_current_task(), 0);
}

SEC("raw_tp/cgroup_attach_task")
int tracerd_moved(struct bpf_raw_tracepoint_args* context) {
  const __u32 pid = process_led_by(context->args[2]);
  if (pid == 0 || !is_followed(pid)) return 0;
  return tracerd_note(JOURNAL_MOVE, context->args[2], 0);
}

SEC("raw_tp/task_rename")
int tracerd_renamed(struct bpf_raw_tracepoint_args* context) {
  const __u32 pid = process_led_by(context->args[0]);
  if (pid == 0 || !is_followed(pid)) return 0;
  return tracerd_note(JOURNAL_RENAME, context->args[0], context->args[1]);
}

SEC("raw_tp/sched_process_exit")
int tracerd_ended(void* context) {
  const __u32 pid = bpf_get_current_pid_tgid() >> 32;
  struct task_struct___journal* task = (void*)bpf_get_current_task();
  if (!is_followed(pid) || BPF_CORE_READ(task, signal, live.counter) != 0) return 0;
  if (settings.only_followed) bpf_map_delete_elem(&followed, &pid);
  return tracerd_note(JOURNAL_EXIT, (__u64)task, 0);
}
