// Signals to and from the target, and the kills that a lack of memory causes.
#pragma once

#include "bpf/watch/settings.h"

#define SIGKILL 9
#define SIGCHLD 17
#define SI_USER 0
#define SI_QUEUE (-1)
#define SI_TKILL (-6)
// In place of a siginfo: the signal is from the current task, or from the kernel.
#define SEND_SIG_NOINFO 0
#define SEND_SIG_PRIV 1
#define TRACE_SIGNAL_IGNORED 1

struct signal_start {
  int number, error, code;
};

// For a thread in the kernel: the task that it has last killed. The OOM killer does that just
// before it marks a victim, and it also marks tasks that were dying anyway.
KEYED_MAP(killed_tasks, BPF_MAP_TYPE_LRU_HASH, __u64, __u64, 4096);

static __always_inline int is_sent_by_current(__u64 info) {
  if (info <= SEND_SIG_PRIV) return info == SEND_SIG_NOINFO;
  struct signal_start start = {};
  bpf_probe_read_kernel(&start, sizeof(start), (void*)info);
  return start.code == SI_USER || start.code == SI_QUEUE || start.code == SI_TKILL;
}

static __noinline long describe_party(const struct target_rule* rule, void* task,
                                      struct record_task* about) {
  if (!caller_may_trace(rule, task)) return PARTY_HIDDEN;
  describe_task(rule, task, about);
  return PARTY_TASK;
}

static __always_inline void send_signal(const struct target_rule* rule, enum watch_kind kind,
                                        __u32 number, void* sender, void* receiver) {
  struct watch_signal record = {.head.kind = kind, .number = number};
  record.receiver_party = describe_party(rule, receiver, &record.head.task);
  record.sender_party = sender ? describe_party(rule, sender, &record.sender) : PARTY_KERNEL;
  send_record(&record.head, sizeof(record));
}

SEC("raw_tp/signal_generate")
int tracerd_signals(struct bpf_raw_tracepoint_args* context) {
  const struct target_rule* rule = the_target_rule();
  const __u32 number = context->args[0], result = context->args[4];
  const __u64 info = context->args[1], receiver = context->args[2];
  const __u64 current = bpf_get_current_task();
  if (number == SIGKILL && info == SEND_SIG_PRIV) {
    bpf_map_update_elem(&killed_tasks, &current, &receiver, BPF_ANY);
  }
  if (!rule || !wants(WATCH_SIGNAL)) return 0;
  // The kernel's own signals come from whichever task it has interrupted.
  const int has_sender = is_sent_by_current(info);
  if (!has_sender && (number == SIGCHLD || result == TRACE_SIGNAL_IGNORED)) return 0;
  if (target_allows(rule, (void*)receiver) || (has_sender && target_allows(rule, (void*)current))) {
    send_signal(rule, WATCH_SIGNAL, number, has_sender ? (void*)current : 0, (void*)receiver);
  }
  return 0;
}

SEC("raw_tp/mark_victim")
int tracerd_victims(struct bpf_raw_tracepoint_args* context) {
  const struct target_rule* rule = the_target_rule();
  const __u64 current = bpf_get_current_task();
  const __u64* killed = bpf_map_lookup_elem(&killed_tasks, &current);
  if (!rule || !killed) return 0;
  struct task_struct* victim = (void*)*killed;
  bpf_map_delete_elem(&killed_tasks, &current);
  // Older kernels give the victim's id, and newer ones its address.
  const __u64 marked = context->args[0];
  if (marked != (__u64)victim && marked != (__u32)BPF_CORE_READ(victim, pid)) return 0;
  if (wants(WATCH_OOM_KILL) && target_allows(rule, victim)) {
    send_signal(rule, WATCH_OOM_KILL, SIGKILL, (void*)current, victim);
  }
  return 0;
}
