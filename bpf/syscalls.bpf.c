// Reads a target's system calls at the two tracepoints that every call passes. See
// daemon/kernel/syscalls/syscall_reader.h.
#include "bpf/syscalls/captures.h"
#include "bpf/syscalls/registers.h"
#include "bpf/target/filter.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";

enum { ENTRY_DRAFT, EXIT_DRAFT };

const volatile struct syscall_settings settings = {};
struct syscall_plan plans[SYSCALL_SLOTS] = {};
struct syscall_state state = {};

struct {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
} records SEC(".maps");

// Each thread's last entry, whose time is 0 between calls. The key is the task's address, since an
// exec can change a thread's id.
struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(map_flags, BPF_F_NO_PREALLOC);
  __type(key, __u64);
  __type(value, struct syscall_entry);
} entries SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
  __type(key, __u32);
  __type(value, struct syscall_total);
} totals SEC(".maps");

// In place of `totals`, with settings.by_process.
struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(map_flags, BPF_F_NO_PREALLOC);
  __type(key, struct syscall_total_key);
  __type(value, struct syscall_total);
} process_totals SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_PROG_ARRAY);
  __uint(max_entries, 1);
  __uint(key_size, 4);
  __uint(value_size, 4);
} next_program SEC(".maps");

static __always_inline const struct syscall_plan* plan_of(__u64 slot) {
  LIMIT(slot, SYSCALL_SLOTS - 1);
  return &plans[slot];
}

static __always_inline int is_on_target_cpu(void) {
  if (!settings.some_cpus) return 1;
  const __u64 cpu = bpf_get_smp_processor_id();
  return settings.cpus[cpu / 64 % (SYSCALL_MAX_CPUS / 64)] >> cpu % 64 & 1;
}

// Any call on the host may come through the next three, so they avoid helpers where they can.
static __always_inline __u64 slot_at_entry(void* current, __u32 number) {
  if (is_32_bit_call(current)) return slot_of(current, (void*)bpf_task_pt_regs(current), number);
  return number < SYSCALL_OTHER_SLOT ? number : SYSCALL_OTHER_SLOT;
}

static __always_inline __u64 ids_of(const struct target_rule* rule, struct task_struct* current) {
  if (rule->pid_level != 0) return ids_of_task(rule, current);
  return (__u64)current->tgid << 32 | (__u32)current->pid;
}

static __always_inline int is_in_target(const struct target_rule* rule, __u64 ids) {
  if (rule->kind == TARGET_CGROUP) return current_is_in_target(rule);
  return rule->kind == TARGET_EVERYONE || is_member(rule, ids);
}

static __always_inline void describe(struct syscall_entry* entry, __u64 ids,
                                     struct probe_registers* registers, __s32 number, __u64 slot) {
  read_arguments(registers, slot, entry->arguments);
  entry->pid = ids >> 32;
  entry->tid = ids;
  entry->number = number;
  entry->slot = slot;
}

static __noinline struct draft* begin(__u32 which, const struct syscall_entry* entry, __u64 time_ns,
                                      __u64 result) {
  struct draft* draft = bpf_map_lookup_elem(&drafts, &which);
  if (!draft || !entry) return 0;
  draft->used = 0;
  draft->record.time_ns = time_ns;
  draft->record.entry = *entry;
  draft->record.result = result;
  draft->record.cpu = bpf_get_smp_processor_id();
  bpf_get_current_comm(draft->record.comm, sizeof(draft->record.comm));
  __builtin_memcpy(draft->values, entry->arguments, sizeof(entry->arguments));
  draft->values[SYSCALL_RESULT] = result;
  return draft;
}

// Returns whether the ring had room.
static __noinline long send(struct draft* draft, __u32 kind, __u32 is_row) {
  __u64 used = draft->used;
  LIMIT(used, DRAFT_ITEM_BYTES);
  const __u64 bytes = sizeof(draft->record) + used;
  draft->record.tag = (struct syscall_tag){bpf_get_current_pid_tgid(), kind};
  // Only the record that crosses the mark wakes the daemon, which also reads on a timer.
  const __u64 to_mark = settings.wake_at_bytes - bpf_ringbuf_query(&records, BPF_RB_AVAIL_DATA);
  const __u64 wakeup =
      to_mark <= bytes + BPF_RINGBUF_HDR_SZ ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP;
  if (bpf_ringbuf_output(&records, &draft->record, bytes, wakeup) == 0) return 1;
  if (is_row) __sync_fetch_and_add(&state.lost, 1);
  return 0;
}

// The next two are global, so that the kernel verifies each only once. Such a function cannot be
// given a pointer to the draft.
__noinline int tracerd_capture(__u32 which, __u32 times, __u32 after_exec) {
  struct draft* draft = bpf_map_lookup_elem(&drafts, &which);
  if (!draft || !settings.captures) return 0;
  add_captures(draft, plan_of(draft->record.entry.slot), times, after_exec);
  return 0;
}

__noinline int tracerd_stack(struct bpf_raw_tracepoint_args* context, __u32 which) {
  struct draft* draft = bpf_map_lookup_elem(&drafts, &which);
  if (!draft || !settings.stack) return 0;
  add_stack(context, draft, (void*)bpf_task_pt_regs(bpf_get_current_task_btf()));
  return 0;
}

static __always_inline void keep(__u64 task, const struct syscall_entry* entry) {
  struct syscall_entry* kept = bpf_map_lookup_elem(&entries, &task);
  if (kept) {
    *kept = *entry;
  } else {
    bpf_map_update_elem(&entries, &task, entry, BPF_ANY);
  }
}

SEC("raw_tp/sys_enter")
int tracerd_enter(struct bpf_raw_tracepoint_args* context) {
  void* current = bpf_get_current_task_btf();
  const __s32 number = context->args[1];
  const __u64 slot = slot_at_entry(current, number);
  const struct syscall_plan* plan = plan_of(slot);
  const __u8 actions = plan->actions;
  if ((actions & ~SYSCALL_SEND_EXIT) == 0) return 0;
  const struct target_rule* rule = the_target_rule();
  if (!rule) return 0;
  const __u64 task = (__u64)current, ids = ids_of(rule, current);
  if (!is_in_target(rule, ids)) return 0;
  // The rule is slow to apply. An entry that is only kept shows nothing until its exit passes it.
  const int may_send =
      actions & (SYSCALL_SEND_ENTRY | SYSCALL_HAS_ENTRY_CAPTURES | SYSCALL_EXECUTES);
  if (may_send && !caller_may_trace(rule, (void*)task)) return 0;

  struct syscall_entry entry = {.time_ns = bpf_ktime_get_ns()};
  describe(&entry, ids, (void*)bpf_task_pt_regs(current), number, slot);
  const int is_row = (actions & SYSCALL_SEND_ENTRY) && is_on_target_cpu();
  int is_sent = 0;
  if (is_row || (actions & SYSCALL_HAS_ENTRY_CAPTURES)) {
    struct draft* draft = begin(ENTRY_DRAFT, &entry, entry.time_ns, 0);
    if (!draft) return 0;
    tracerd_capture(ENTRY_DRAFT, 1 << CAPTURE_AT_ENTRY | is_row << CAPTURE_AT_EXIT, 0);
    entry.faulted = draft->record.entry.faulted;
    if (settings.stack && is_row) tracerd_stack(context, ENTRY_DRAFT);
    if (is_row) {
      is_sent = send(draft, RECORD_ENTRY, 1);
    } else if (draft->used != 0) {
      send(draft, RECORD_CAPTURES, 0);
    }
  }
  if (entry.faulted || (actions & (SYSCALL_PAIR | SYSCALL_EXECUTES))) keep(task, &entry);
  if (is_sent && settings.stack) bpf_tail_call(context, &next_program, 0);
  return 0;
}

static __always_inline void count_for_process(__u32 pid, __u32 slot, __u64 result,
                                              __u64 duration_ns) {
  const struct syscall_total_key key = {pid, slot};
  struct syscall_total* total = bpf_map_lookup_elem(&process_totals, &key);
  if (!total) {
    const struct syscall_total none = {};
    bpf_map_update_elem(&process_totals, &key, &none, BPF_NOEXIST);
    total = bpf_map_lookup_elem(&process_totals, &key);
  }
  if (!total) {
    __sync_fetch_and_add(&state.lost, 1);
    return;
  }
  __sync_fetch_and_add(&total->calls, 1);
  __sync_fetch_and_add(&total->errors, is_error(result));
  __sync_fetch_and_add(&total->ns, duration_ns);
}

static __always_inline void count(__u32 slot, __u64 result, __u64 duration_ns) {
  struct syscall_total* total = bpf_map_lookup_elem(&totals, &slot);
  if (!total) return;
  total->calls += 1;
  total->errors += is_error(result);
  total->ns += duration_ns;
}

// Fills in the thread's entry, if it is in a call that was seen to begin. Returns whether the
// thread has been seen at all.
static __always_inline int take_entry(__u64 task, struct syscall_entry* entry) {
  struct syscall_entry* kept = bpf_map_lookup_elem(&entries, &task);
  if (!kept) return 0;
  if (kept->time_ns != 0) *entry = *kept;
  kept->time_ns = 0;
  return 1;
}

// A 32-bit call's result is an int, unless it is an address.
static __always_inline __u64 result_of(__u64 slot, __u64 value) {
  if (slot < SYSCALL_SLOTS_PER_ABI) return value;
  return is_error((__s32)value) ? (__u64)(__s32)value : (__u32)value;
}

SEC("raw_tp/sys_exit")
int tracerd_leave(struct bpf_raw_tracepoint_args* context) {
  void* current = bpf_get_current_task_btf();
  struct probe_registers* registers = (void*)bpf_task_pt_regs(current);
  // It is -1 after the return from a signal handler.
  const __s32 number = number_at_exit(registers);
  const __u64 slot = slot_of(current, registers, number);
  const struct syscall_plan* plan = plan_of(slot);
  if (plan->actions == 0 && number != -1) return 0;
  const __u64 task = (__u64)current;
  const __u64 result = result_of(slot, context->args[1]);
  // A success only has its entry to end, whoever made the call.
  if (settings.failed && settings.slower_than_ns == 0 && !is_error(result) &&
      (plan->actions & (SYSCALL_PAIR | SYSCALL_EXECUTES)) == SYSCALL_PAIR) {
    struct syscall_entry* kept = bpf_map_lookup_elem(&entries, &task);
    if (kept) kept->time_ns = 0;
    return 0;
  }
  const struct target_rule* rule = the_target_rule();
  if (!rule) return 0;
  const __u64 ids = ids_of(rule, current);
  const int in_target = is_in_target(rule, ids);
  if (!in_target && !(plan->actions & SYSCALL_EXECUTES)) return 0;

  struct syscall_entry entry = {};
  const int is_known = take_entry(task, &entry);
  const int was_entered = entry.time_ns != 0;
  if (was_entered) plan = plan_of(entry.slot);
  if (!was_entered && number == -1) return 0;
  const __u8 actions = plan->actions;
  const int has_executed = (actions & SYSCALL_EXECUTES) && result == 0;
  if (!in_target) {
    if (!was_entered || !has_executed || !rule->own_tasks_only) return 0;
    struct draft* draft = begin(EXIT_DRAFT, &entry, bpf_ktime_get_ns(), 0);
    if (!draft) return 0;
    // Nothing of the new program is sent.
    __builtin_memset(draft->record.comm, 0, sizeof(draft->record.comm));
    send(draft, RECORD_DETACHED, 0);
    return 0;
  }

  const int is_paired = actions & SYSCALL_PAIR;
  if (is_paired && !was_entered) {
    if ((actions & SYSCALL_FORKS) && result == 0) return 0;
    describe(&entry, ids, registers, number, slot);
    if (!is_known) keep(task, &entry);
  }
  if (is_paired && settings.failed && !is_error(result)) return 0;
  const __u64 now_ns = bpf_ktime_get_ns();
  // A thread's first exit may end a call that began before the session did.
  const __u64 since_ns = was_entered ? entry.time_ns : is_known ? now_ns : state.started_ns;
  if (is_paired && now_ns - since_ns < settings.slower_than_ns) return 0;
  const int is_row = (actions & (SYSCALL_PAIR | SYSCALL_SEND_EXIT)) && is_on_target_cpu();
  if ((!is_row && !entry.faulted) || !caller_may_trace(rule, (void*)task)) return 0;
  if (actions & SYSCALL_COUNT) {
    const __u64 duration_ns = was_entered ? now_ns - since_ns : 0;
    if (settings.by_process) {
      count_for_process(entry.pid, entry.slot, result, duration_ns);
    } else {
      count(entry.slot, result, duration_ns);
    }
    return 0;
  }

  if (!was_entered && !is_paired) describe(&entry, ids, registers, number, slot);
  if (has_executed) entry.tid = entry.pid;
  struct draft* draft = begin(EXIT_DRAFT, &entry, now_ns, result);
  if (!draft) return 0;
  __u32 times = 0;
  if (entry.faulted || (is_paired && !was_entered)) times |= 1 << CAPTURE_AT_ENTRY;
  if (entry.faulted || is_paired) times |= 1 << CAPTURE_AT_EXIT;
  if (is_paired && !is_error(result)) times |= 1 << CAPTURE_ON_SUCCESS;
  tracerd_capture(EXIT_DRAFT, times, has_executed);
  if (!is_paired && entry.faulted) {
    send(draft, RECORD_CAPTURES, 0);
    draft->used = 0;
  }
  if (!is_row) return 0;
  if (settings.stack) tracerd_stack(context, EXIT_DRAFT);
  if (send(draft, RECORD_EXIT, 1) && settings.stack) bpf_tail_call(context, &next_program, 0);
  return 0;
}

SEC("raw_tp/sched_process_exit")
int tracerd_gone(void* context) {
  const __u64 task = bpf_get_current_task();
  if (bpf_map_lookup_elem(&entries, &task)) bpf_map_delete_elem(&entries, &task);
  return 0;
}
