// Runs before each sample that has a user stack. Every such session waits for this to load, so it
// is small and needs no relocation; the work for managed runtimes is loaded when one is found.
#include "bpf/sample_hook.h"

#include "bpf/dropped_samples.h"
#include "bpf/probe_registers.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";

// Each CPU's way into its ring of samples.
struct {
  __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
  __uint(key_size, 4);
  __uint(value_size, 4);
} outputs SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_PROG_ARRAY);
  __uint(max_entries, 1);
  __uint(key_size, 4);
  __uint(value_size, 4);
} next_program SEC(".maps");

const volatile int copies_red_zone = 0;

// The kernel's copy of the stack starts at the stack pointer, but x86-64 code may keep data below.
static __always_inline void copy_red_zone(void* context) {
  const struct probe_registers* user = (void*)bpf_task_pt_regs(bpf_get_current_task_btf());
  __u64 stack_pointer = 0;
  bpf_probe_read_kernel(&stack_pointer, sizeof(stack_pointer), &user->sp);
  struct {
    __u32 kind;
    char bytes[RED_ZONE_BYTES];
  } record;
  record.kind = HOOK_RED_ZONE;
  if (bpf_probe_read_user(record.bytes, RED_ZONE_BYTES, (char*)stack_pointer - RED_ZONE_BYTES)) {
    return;
  }
  bpf_perf_event_output(context, &outputs, BPF_F_CURRENT_CPU, &record, sizeof(record));
}

SEC("perf_event")
int tracerd_sample(struct bpf_perf_event_data* context) {
  if (drop_offsets.event_count != 0) count_dropped_samples(context);
  if (copies_red_zone) copy_red_zone(context);
  bpf_tail_call(context, &next_program, 0);
  return 1;
}
