// Notes each thread's start, renames and exit. See daemon/kernel/tracefs/bpf_thread_changes.h.
#include "bpf/thread_changes.h"

#include "bpf/kernel_types.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";

const volatile struct thread_change_settings settings = {};
struct thread_change_state state = {};

struct signal_struct___changes {
  struct {
    int counter;
  } live;
} RELOCATED;

struct task_struct___changes {
  struct signal_struct___changes* signal;
} RELOCATED;

struct {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
} changes SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(map_flags, BPF_F_NO_PREALLOC);
  __type(key, __u32);
  __type(value, __u32);
} followed SEC(".maps");

static __always_inline int follows_current(void) {
  const __u32 pid = bpf_get_current_pid_tgid() >> 32;
  return !settings.only_followed || bpf_map_lookup_elem(&followed, &pid);
}

static __always_inline void send(enum thread_change_kind kind, __u32 tid, const void* comm) {
  if (!state.is_on) return;
  struct thread_change_record record = {
      .time_ns = bpf_ktime_get_ns(), .kind = kind, .actor = bpf_get_current_pid_tgid(), .tid = tid};
  if (kind != CHANGE_EXIT) bpf_probe_read_kernel_str(record.comm, sizeof(record.comm), comm);
  const int is_crowded = bpf_ringbuf_query(&changes, BPF_RB_AVAIL_DATA) >= settings.wake_at_bytes;
  if (bpf_ringbuf_output(&changes, &record, sizeof(record),
                         is_crowded ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP) == 0) {
    __sync_fetch_and_add(&state.sent, 1);
  } else {
    if (state.full_since_ns == 0) state.full_since_ns = record.time_ns;
    __sync_fetch_and_add(&state.lost, 1);
  }
}

SEC("raw_tp/task_newtask")
int tracerd_cloned(struct bpf_raw_tracepoint_args* context) {
  if (!follows_current()) return 0;
  struct task_struct* task = (void*)context->args[0];
  const __u32 tid = BPF_CORE_READ(task, pid);
  if (BPF_CORE_READ(task, tgid) != tid) {
    send(CHANGE_NEW_THREAD, tid, &task->comm);
    return 0;
  }
  if (settings.only_followed && settings.follows_forks &&
      bpf_map_update_elem(&followed, &tid, &tid, BPF_ANY) != 0) {
    __sync_fetch_and_add(&state.lost, 1);
  }
  send(CHANGE_NEW_PROCESS, tid, &task->comm);
  return 0;
}

SEC("raw_tp/task_rename")
int tracerd_named(struct bpf_raw_tracepoint_args* context) {
  if (!follows_current()) return 0;
  struct task_struct* task = (void*)context->args[0];
  send(CHANGE_RENAME, BPF_CORE_READ(task, pid), (void*)context->args[1]);
  return 0;
}

SEC("raw_tp/sched_process_exit")
int tracerd_exited(void* context) {
  if (!follows_current()) return 0;
  const __u64 ids = bpf_get_current_pid_tgid();
  send(CHANGE_EXIT, ids, 0);
  struct task_struct___changes* task = (void*)bpf_get_current_task();
  if (settings.only_followed && BPF_CORE_READ(task, signal, live.counter) == 0) {
    const __u32 pid = ids >> 32;
    bpf_map_delete_elem(&followed, &pid);
  }
  return 0;
}
