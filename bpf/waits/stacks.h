// Sends the current thread's stack, and then has its managed frames sent.
#pragma once

#include "bpf/waits/causes.h"

#define PAGE_BYTES 4096

// A program of one kind can be interrupted by one of another.
enum { DRAFT_IN_SCHEDULER, DRAFT_AT_RETURN, DRAFT_IN_RECLAIM, DRAFTS_PER_CPU };

struct stack_room {
  struct stack_record record;
  __u8 bytes[WAIT_MAX_STACK_BYTES + PAGE_BYTES];
};

// It is indexed by CPU, since a per-CPU value cannot be so large.
struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(key_size, 4);
  __uint(value_size, sizeof(struct stack_room));
} drafts SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_PROG_ARRAY);
  __uint(max_entries, 1);
  __uint(key_size, 4);
  __uint(value_size, 4);
} next_program SEC(".maps");

static long copy_page(__u32 index, struct stack_room** context) {
  struct stack_room* room = *context;
  __u64 used = room->record.stack_bytes;
  if (used >= settings.stack_bytes) return 1;
  const __u64 address = ((struct probe_registers*)room->record.registers)->sp + used;
  const __u64 in_page = PAGE_BYTES - address % PAGE_BYTES, left = settings.stack_bytes - used;
  __u64 bytes = in_page < left ? in_page : left;
  barrier_var(used);
  barrier_var(bytes);
  if (used > WAIT_MAX_STACK_BYTES || bytes > PAGE_BYTES) return 1;
  if (bpf_probe_read_user(room->bytes + used, bytes, (void*)address) != 0) return 1;
  room->record.stack_bytes += bytes;
  return 0;
}

static __always_inline __u32 copy_chain(void* context, __u64* to, __u32 room, __u64 flags) {
  const long bytes = bpf_get_stack(context, to, room, flags);
  return bytes > 0 ? bytes / 8 : 0;
}

// Does not return if a managed runtime's program takes over.
static __always_inline void send_stack(void* context, __u32 draft, const struct wait_thread* thread,
                                       __u32 kind, __u64 time_ns, __u32 woken_tid) {
  const __u32 cpu = bpf_get_smp_processor_id(), index = cpu * DRAFTS_PER_CPU + draft;
  struct stack_room* room = bpf_map_lookup_elem(&drafts, &index);
  if (!room) return;
  struct stack_record* record = &room->record;
  record->tag = (struct syscall_tag){bpf_get_current_pid_tgid(), kind};
  record->time_ns = time_ns;
  record->serial = thread->serial;
  record->task = thread->task;
  record->cpu = cpu;
  record->woken_tid = woken_tid;
  record->kernel_frames = record->user_frames = record->stack_bytes = 0;
  if (settings.kernel_stacks && kind != RECORD_STACK_AFTER) {
    record->kernel_frames =
        copy_chain(context, record->kernel_chain, sizeof(record->kernel_chain), 0);
  }
  task_t* task = current_task();
  __builtin_memset(record->registers, 0, sizeof(record->registers));
  if (has_user_stack(task)) {
    bpf_probe_read_kernel(record->registers, sizeof(struct probe_registers), registers_of(task));
    if (settings.user_chains) {
      record->user_frames =
          copy_chain(context, record->user_chain, sizeof(record->user_chain), BPF_F_USER_STACK);
    }
    bpf_loop(WAIT_MAX_STACK_BYTES / PAGE_BYTES + 1, copy_page, &room, 0);
  }
  __u64 bytes = record->stack_bytes;
  barrier_var(bytes);
  if (bytes > WAIT_MAX_STACK_BYTES) return;
  bytes += sizeof(*record);
  if (bpf_ringbuf_output(&records, room, bytes, wakeup_for(unread_bytes(), bytes)) != 0) return;
  bpf_tail_call(context, &next_program, 0);
}
