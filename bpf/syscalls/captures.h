// Copies what a call's arguments point to, as its plan says, and the calling thread's stack.
#pragma once

#include "bpf/probe_registers.h"
#include "bpf/syscalls/files.h"

#define MAX_ERRNO 4095
#define MAX_STRINGS 1024
#define MAX_CHAIN_BYTES (127 * 8)
#define STACK_CHUNK_BYTES 4096

struct mm_struct___arguments {
  unsigned long arg_start, arg_end, env_end;
} RELOCATED;

struct task_struct___arguments {
  struct mm_struct___arguments* mm;
} RELOCATED;

static __always_inline int is_error(__u64 result) { return result >= (__u64)-MAX_ERRNO; }

static __always_inline __u64 word_bytes(const struct draft* draft) {
  return draft->record.entry.slot < SYSCALL_SLOTS_PER_ABI ? 8 : 4;
}

// 0 if it cannot be read.
static __noinline __u64 read_word(struct draft* draft, __u64 address, __u64 index) {
  __u64 word = 0;
  const __u64 bytes = word_bytes(draft);
  if (bpf_probe_read_user(&word, bytes, (void*)(address + index * bytes))) {
    draft->item_state = ITEM_UNREADABLE;
  }
  return word;
}

static long append_next_string(__u32 index, struct draft** context) {
  struct draft* draft = *context;
  const __u64 address = read_word(draft, draft->cursor, index);
  if (address == 0) return 1;
  if (index + 1 == MAX_STRINGS || item_bytes(draft) >= SYSCALL_MAX_CAPTURE_BYTES) {
    draft->item_state = ITEM_CUT;
  } else {
    append_string(draft, address, SYSCALL_MAX_CAPTURE_BYTES - item_bytes(draft));
  }
  return draft->item_state != ITEM_WHOLE;
}

static __always_inline void append_at_most(struct draft* draft, __u64 address, __u64 bytes,
                                           __u64 limit) {
  if (bytes > limit) draft->item_state = ITEM_CUT;
  append_memory(draft, address, bytes > limit ? limit : bytes);
}

// The old memory has gone. The new stack has the arguments, and the path above the environment.
static __always_inline void append_after_exec(struct draft* draft, __u8 kind) {
  struct mm_struct___arguments* mm =
      ((struct task_struct___arguments*)bpf_get_current_task_btf())->mm;
  if (kind == CAPTURE_STRING) {
    append_string(draft, mm->env_end, SYSCALL_MAX_CAPTURE_BYTES);
  } else if (kind == CAPTURE_STRINGS) {
    append_at_most(draft, mm->arg_start, mm->arg_end - mm->arg_start, SYSCALL_MAX_CAPTURE_BYTES);
    if (draft->item_state != ITEM_UNREADABLE) draft->item_state = ITEM_AFTER_EXEC;
  }
}

static __always_inline void append_capture(struct draft* draft,
                                           const struct syscall_capture* capture) {
  __u64 address = draft->values[capture->argument & 7];
  __u64 bytes = capture->limit;
  const __u8 kind = capture->kind;
  const __u64 size = draft->values[capture->size_argument & 7];
  if (kind == CAPTURE_FILE) return (void)append_file(draft, address);
  if (kind == CAPTURE_STRING) return (void)append_string(draft, address, bytes);
  if (kind == CAPTURE_STRINGS) {
    draft->cursor = address;
    return (void)bpf_loop(MAX_STRINGS, append_next_string, &draft, 0);
  }
  if (kind == CAPTURE_ARRAY) {
    bytes = (__u64)(__u32)size * capture->unit;
  } else if (kind == CAPTURE_SIZED_BY_POINTER) {
    __u32 length = 0;
    bpf_probe_read_user(&length, sizeof(length), (void*)size);
    bytes = length;
  } else if (kind != CAPTURE_FIXED) {
    __u32 vectors = kind == CAPTURE_VECTOR_DATA ? draft->values[(capture->argument + 1) & 7] : 1;
    if (kind == CAPTURE_MESSAGE_DATA) {
      vectors = read_word(draft, address, 3);
      address = read_word(draft, address, 2);
    }
    if (vectors > 1 && read_word(draft, address, 1) == 0) address += 2 * word_bytes(draft);
    bytes = (__u32)read_word(draft, address, 1);
    address = read_word(draft, address, 0);
    if (capture->size_argument == SYSCALL_RESULT && size < bytes) bytes = size;
    if (address == 0) return;
  }
  append_at_most(draft, address, bytes, capture->limit);
}

struct capture_round {
  struct draft* draft;
  const struct syscall_plan* plan;
  // A bit for each syscall_capture_time.
  __u32 times;
  __u32 after_exec;
};

static long add_capture(__u32 index, struct capture_round* round) {
  __u64 position = index;
  LIMIT(position, SYSCALL_MAX_CAPTURES - 1);
  const struct syscall_capture* capture = &round->plan->capture[position];
  struct draft* draft = round->draft;
  if ((round->times >> (capture->time & 3) & 1) == 0) return 0;
  const __u64 value = draft->values[capture->argument & 7];
  open_item(draft);
  if (round->after_exec) {
    append_after_exec(draft, capture->kind);
  } else if (capture->kind == CAPTURE_FILE ? (__s32)value >= 0 : value != 0) {
    append_capture(draft, capture);
  } else {
    draft->used = draft->item_start;
    return 0;
  }
  if (draft->item_state == ITEM_UNREADABLE) draft->record.entry.faulted = 1;
  close_item(draft, capture->kind, capture->argument);
  return 0;
}

static __always_inline void add_captures(struct draft* draft, const struct syscall_plan* plan,
                                         __u32 times, __u32 after_exec) {
  struct capture_round round = {draft, plan, times, after_exec};
  bpf_loop(plan->captures, add_capture, &round, 0);
}

// A page at a time, since the stack may end anywhere.
static long append_stack_chunk(__u32 index, struct draft** context) {
  struct draft* draft = *context;
  const __u64 address = draft->cursor + item_bytes(draft);
  const __u64 left = SYSCALL_MAX_STACK_BYTES - item_bytes(draft);
  const __u64 in_page = STACK_CHUNK_BYTES - address % STACK_CHUNK_BYTES;
  return append_memory(draft, address, in_page < left ? in_page : left) != 0;
}

static __always_inline void add_stack(void* context, struct draft* draft,
                                      struct probe_registers* registers) {
  open_item(draft);
  void* to = room_in(draft);
  if (to && bpf_probe_read_kernel(to, sizeof(*registers), registers) == 0) {
    draft->used += sizeof(*registers);
  }
  close_item(draft, CAPTURE_REGISTERS, 0);

  open_item(draft);
  to = room_in(draft);
  const long bytes = to ? bpf_get_stack(context, to, MAX_CHAIN_BYTES, BPF_F_USER_STACK) : 0;
  if (bytes > 0) draft->used += bytes;
  close_item(draft, CAPTURE_CHAIN, 0);

  open_item(draft);
  draft->cursor = registers->sp;
  bpf_loop(SYSCALL_MAX_STACK_BYTES / STACK_CHUNK_BYTES + 1, append_stack_chunk, &draft, 0);
  draft->item_state = ITEM_WHOLE;
  close_item(draft, CAPTURE_STACK, 0);
}
