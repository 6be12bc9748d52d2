// Times pairs of events: any two tracepoints by their fields, or a disk's requests. See
// daemon/kernel/pairs/pair_source.h.
#include "bpf/pairs/disks.h"
#include "bpf/pairs/timing.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";

// Added to a CPU's number, it stands for that CPU's idle task, since they all have the id 0.
#define IDLE_THREAD 0x80000000U
// A tracepoint's program that returns 0 would drop other tools' events.
#define KEEP_EVENT 1

struct task_struct___running {
  int on_cpu;
} RELOCATED;

static __always_inline void read_key(void* record, const volatile struct pair_field* fields,
                                     struct pair_key* key) {
#pragma unroll
  for (int i = 0; i < PAIR_MAX_KEY_FIELDS; ++i) {
    const __u32 origin = fields[i].origin;
    if (origin == ORIGIN_FIELD) {
      bpf_probe_read_kernel(&key->part[i], fields[i].bytes, record + fields[i].offset);
    } else if (origin == ORIGIN_THREAD) {
      const __u32 thread = bpf_get_current_pid_tgid();
      key->part[i] = thread != 0 ? thread : IDLE_THREAD + bpf_get_smp_processor_id();
    } else if (origin == ORIGIN_PROCESS) {
      key->part[i] = bpf_get_current_pid_tgid() >> 32;
    } else if (origin == ORIGIN_CPU) {
      key->part[i] = bpf_get_smp_processor_id();
    }
  }
}

SEC("tracepoint")
int tracerd_from(void* record) {
  const struct target_rule* rule = the_target_rule();
  if (!rule || !is_on_target_cpu() || !target_allows_current()) return KEEP_EVENT;
  struct pair_key key = {};
  struct pair_start start = {};
  read_key(record, settings.from, &key);
  describe_current(rule, &start.task);
  begin_pair(&key, &start);
  return KEEP_EVENT;
}

SEC("tracepoint")
int tracerd_to(void* record) {
  struct pair_key key = {};
  read_key(record, settings.to, &key);
  end_pair(&key, 0);
  return KEEP_EVENT;
}

// In place of tracerd_from for a wakeup, which is about the woken task and runs in its waker.
SEC("raw_tp")
int tracerd_woken(struct bpf_raw_tracepoint_args* context) {
  const struct target_rule* rule = the_target_rule();
  struct task_struct* task = (void*)context->args[0];
  if (!rule || !is_on_target_cpu() || !target_allows(rule, task)) return 0;
  // It was woken before it had left its CPU, and so will not wait for one.
  if (BPF_CORE_READ_BITFIELD_PROBED((struct task_struct___running*)task, on_cpu)) return 0;
  const struct pair_key key = {{(__u32)BPF_CORE_READ(task, pid)}};
  struct pair_start start = {};
  describe_task(rule, task, &start.task);
  begin_pair(&key, &start);
  return 0;
}
