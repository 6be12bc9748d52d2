// Keeps CPU-wide perf events to a session's target. See daemon/kernel/perf/event_filter.h.
#include "bpf/event_filter/changes.h"
#include "bpf/event_filter/hits.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";

// Older kernels have an int, whose first byte is enough.
struct task_struct___queued {
  unsigned char on_rq;
} RELOCATED;

// Since 6.12, a task that has blocked can stay on its run queue for a while.
struct sched_entity___delayed {
  unsigned char sched_delayed;
} RELOCATED;

struct task_struct___delayed {
  struct sched_entity___delayed se;
} RELOCATED;

FILTER_MAP(next_program, BPF_MAP_TYPE_PROG_ARRAY, __u32, __u32);

static __always_inline int is_runnable(void* task) {
  struct task_struct___delayed* newer = task;
  if (bpf_core_field_exists(newer->se.sched_delayed) && BPF_CORE_READ(newer, se.sched_delayed)) {
    return 0;
  }
  return BPF_CORE_READ((struct task_struct___queued*)task, on_rq) != 0;
}

// If it returns 0, the kernel drops the sample before it copies a stack, and counts no loss.
SEC("perf_event")
int tracerd_filter(void* context) {
  const struct target_rule* rule = the_target_rule();
  if (!rule || !target_allows_current()) return 0;
  const __u64 ids = ids_of_current(rule);
  if (!is_sampled_thread(ids)) return 0;
  if (settings.reports_switches && is_runnable((void*)bpf_get_current_task())) return 0;
  check_mappings(context, ids);
  bpf_tail_call(context, &next_program, 0);
  return 1;
}

SEC("raw_tp/sched_switch")
int tracerd_switch(struct bpf_raw_tracepoint_args* context) {
  const struct target_rule* rule = the_target_rule();
  if (!rule) return 0;
  void* next = (void*)context->args[2];
  const __u64 ids = ids_of_task(rule, next);
  if (!is_member(rule, ids) || !is_sampled_thread(ids) || !caller_may_trace(rule, next)) return 0;
  struct switch_record record = {.tid = ids, .pid = ids >> 32};
  output_event(context, settings.switch_event, &record, sizeof(record));
  return 0;
}
