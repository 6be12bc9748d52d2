// Keeps CPU-wide perf events to a session's target. See daemon/kernel/perf/event_filter.h.
#include "bpf/event_filter/changes.h"
#include "bpf/event_filter/hits.h"
#include "bpf/event_filter/samples.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";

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
