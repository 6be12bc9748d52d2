// Records the hits of uprobes. The kernel would need an event on each thread and CPU for that,
// since an event on a whole CPU plants its breakpoints in every process.
#pragma once

#include "bpf/event_filter/mappings.h"

struct fetch_insn___hit {
  unsigned long immediate;
} RELOCATED;

struct probe_arg___hit {
  struct fetch_insn___hit* code;
} RELOCATED;

struct trace_probe___hit {
  unsigned int nr_args;
  struct probe_arg___hit args[1];
} RELOCATED;

struct trace_uprobe___hit {
  struct trace_probe___hit tp;
} RELOCATED;

struct uprobe_dispatch_data___hit {
  struct trace_uprobe___hit* tu;
} RELOCATED;

struct uprobe_task___hit {
  unsigned long vaddr;
} RELOCATED;

struct task_struct___hit {
  struct uprobe_task___hit* utask;
} RELOCATED;

struct hit_scratch {
  __u64 users;
  __u64 size;
  // The second half is never written. It lets the verifier see that no write can overrun.
  char bytes[2 * HIT_MAX_BYTES];
};

FILTER_MAP(hit_plans, BPF_MAP_TYPE_HASH, __u64, struct hit_plan);
FILTER_MAP(hit_scratches, BPF_MAP_TYPE_PERCPU_ARRAY, __u32, struct hit_scratch);
FILTER_MAP(before_hit, BPF_MAP_TYPE_PROG_ARRAY, __u32, __u32);

// Later plantings are not yet complete.
volatile __u32 newest_planting = 0;
// Hits for which no scratch space was free.
__u64 missed_hits = 0;

// Sites can share an address, so the site is known by the constant that is its last field. While it
// runs a probe's programs, the kernel keeps a way to that probe in the task's `utask`.
static __always_inline __u64 origin_of_hit(void) {
  struct uprobe_dispatch_data___hit* dispatch =
      (void*)BPF_CORE_READ((struct task_struct___hit*)bpf_get_current_task(), utask, vaddr);
  struct trace_probe___hit* probe = &BPF_CORE_READ(dispatch, tu)->tp;
  const __u64 last = BPF_CORE_READ(probe, nr_args) - 1;
  struct probe_arg___hit* field =
      (void*)&probe->args + last * bpf_core_type_size(struct probe_arg___hit);
  return BPF_CORE_READ(field, code, immediate);
}

// The compiler cannot drop or move this bound, so the verifier sees it.
static __always_inline __u64 within_record(__u64 number) {
  asm volatile("%0 &= %1" : "+r"(number) : "i"(HIT_MAX_BYTES - 1));
  return number;
}

static __always_inline struct hit_scratch* claim_scratch(void) {
#pragma unroll
  for (__u32 i = 0; i < HIT_SCRATCH_SLOTS; ++i) {
    const __u32 slot = i;
    struct hit_scratch* scratch = bpf_map_lookup_elem(&hit_scratches, &slot);
    if (!scratch) break;
    __sync_fetch_and_add(&scratch->users, 1);
    if (*(volatile __u64*)&scratch->users == 1) return scratch;
    __sync_fetch_and_add(&scratch->users, -1);
  }
  return 0;
}

// Text goes at the end of the record, and its field says where.
static __always_inline __u32 append_text(struct hit_scratch* scratch, __u64 address) {
  const __u64 end = within_record(scratch->size);
  const long length = bpf_probe_read_user_str(
      scratch->bytes + end, within_record(HIT_MAX_BYTES - 1 - end), (void*)address);
  if (length <= 0) return end;
  scratch->size = end + length;
  return length << 16 | end;
}

// Memory that cannot be read gives zeros.
static __noinline int write_field(void* registers, const struct hit_field* field,
                                  struct hit_scratch* scratch) {
  __u64 value = 0;
  if (field->register_word != HIT_NO_REGISTER) {
    bpf_probe_read_kernel(&value, sizeof(value), registers + field->register_word * sizeof(value));
  }
  value += field->number;
#pragma unroll
  for (int i = 0; i < HIT_MAX_LOADS - 1; ++i) {
    if (field->load_count > i + 1) {
      bpf_probe_read_user(&value, sizeof(value), (void*)(value + field->loads[i]));
    }
  }
  value += field->last_load;
  if (field->is_text) value = append_text(scratch, value);
  char* place = scratch->bytes + within_record(field->offset);
  if (field->load_count == 0 || field->is_text) {
    return bpf_probe_read_kernel(place, within_record(field->size), &value);
  }
  return bpf_probe_read_user(place, within_record(field->size), (void*)value);
}

// A tail call from a function comes back to that function's caller.
static __noinline int run_before_hit(void* registers) {
  bpf_tail_call(registers, &before_hit, 0);
  int result = 0;
  asm volatile("" : "+r"(result));
  return result;
}

// It returns 0, so that the kernel writes no record of its own.
SEC("kprobe")
int tracerd_record(void* registers) {
  const struct target_rule* rule = the_target_rule();
  if (!rule || !target_allows_current()) return 0;
  const __u64 origin = origin_of_hit();
  const struct hit_plan* plan = bpf_map_lookup_elem(&hit_plans, &origin);
  if (!plan || origin >> 32 > newest_planting) return 0;
  const __u64 ids = ids_of_current(rule);
  check_mappings(registers, ids);
  if (plan->has_stack) run_before_hit(registers);

  struct hit_scratch* scratch = claim_scratch();
  if (!scratch) {
    __sync_fetch_and_add(&missed_hits, 1);
    return 0;
  }
  // The fields common_type and common_pid.
  *(__u64*)scratch->bytes = ids << 32 | plan->tracepoint;
  scratch->size = plan->fixed_size;
#pragma unroll
  for (int i = 0; i < HIT_MAX_FIELDS; ++i) {
    if (plan->fields[i].size == 0) break;
    write_field(registers, &plan->fields[i], scratch);
  }
  output_event(registers, plan->event, scratch->bytes, within_record(scratch->size));
  __sync_fetch_and_add(&scratch->users, -1);
  return 0;
}
