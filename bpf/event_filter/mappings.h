// Tells the daemon when to read a process's mappings again. No tracepoint reports a mapping, so
// each sample compares the sizes that the kernel keeps of them with those at the last one.
#pragma once

#include "bpf/event_filter/maps.h"

struct mm_struct___sizes {
  unsigned long total_vm, data_vm, exec_vm;
} RELOCATED;

struct task_struct___sizes {
  struct mm_struct___sizes* mm;
} RELOCATED;

// In pages; 0 if the daemon may not know them. Code that is also writable counts as data.
struct mapped_sizes {
  __u64 code, data, total;
  __u64 checked_ns;
};

FILTER_MAP(known_sizes, BPF_MAP_TYPE_HASH, __u32, struct mapped_sizes);

static __always_inline struct mapped_sizes current_sizes(void) {
  struct mm_struct___sizes* mm =
      BPF_CORE_READ((struct task_struct___sizes*)bpf_get_current_task(), mm);
  return (struct mapped_sizes){.code = BPF_CORE_READ(mm, exec_vm),
                               .data = BPF_CORE_READ(mm, data_vm),
                               .total = BPF_CORE_READ(mm, total_vm),
                               .checked_ns = bpf_ktime_get_ns()};
}

// Call it after the record of the fork or exec, so that the next change is dated after that.
static __always_inline void start_mappings(__u32 pid) {
  if (settings.mappings == WATCH_NO_MAPPINGS) return;
  const struct mapped_sizes unknown = {.checked_ns = bpf_ktime_get_ns()};
  bpf_map_update_elem(&known_sizes, &pid, &unknown, BPF_ANY);
}

static __always_inline void check_mappings(void* context, __u64 ids) {
  if (settings.mappings == WATCH_NO_MAPPINGS) return;
  const __u32 pid = ids >> 32;
  const struct mapped_sizes now = current_sizes();
  struct mapped_sizes* known = bpf_map_lookup_elem(&known_sizes, &pid);
  const int has_other_code = !known || known->code != now.code;
  if (has_other_code || known->data != now.data || known->total != now.total) {
    // Newer kernels stamp a sample before its program runs, and older ones after.
    struct change_record record = {
        .since_ns = known ? known->checked_ns / 2 + now.checked_ns / 2 : 0,
        .kind = has_other_code || settings.mappings == WATCH_ALL_MAPPINGS ? CHANGE_MAPPINGS
                                                                          : CHANGE_MAYBE_MAPPINGS,
        .pid = pid,
        .tid = ids};
    if (output_change(context, &record) != 0) return;
  }
  if (known) {
    *known = now;
  } else {
    bpf_map_update_elem(&known_sizes, &pid, &now, BPF_NOEXIST);
  }
}

// Between two samples, one library can go and another of its size take its place. The sizes differ
// while the kernel looks for room for the second.
SEC("raw_tp/vm_unmapped_area")
int tracerd_room(void* context) {
  const struct target_rule* rule = the_target_rule();
  if (!rule) return 0;
  const __u64 ids = ids_of_current(rule);
  const __u32 pid = ids >> 32;
  struct mapped_sizes* known = bpf_map_lookup_elem(&known_sizes, &pid);
  if (!known || !is_member(rule, ids)) return 0;
  const struct mapped_sizes now = current_sizes();
  if (now.code < known->code) {
    struct change_record record = {.kind = CHANGE_UNMAPPED, .pid = pid, .tid = ids};
    output_change(context, &record);
    known->code = 0;
  }
  if (known->total != now.total) known->total = 0;
  return 0;
}

// For a reader that takes no samples of its own. The daemon applies the ptrace rule to the list.
SEC("raw_tp/sys_exit")
int tracerd_called(void* context) {
  const struct target_rule* rule = the_target_rule();
  if (!rule) return 0;
  const __u64 ids = ids_of_current(rule);
  if (is_member(rule, ids)) check_mappings(context, ids);
  return 0;
}
