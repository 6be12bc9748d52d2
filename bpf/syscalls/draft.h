// A record as it is being put together. All that a loop changes is kept in the draft and not on the
// stack, so that the verifier need not follow it from one round to the next.
#pragma once

#include "bpf/kernel_types.h"
#include "bpf/limit.h"
#include "bpf/syscalls.h"

// With the rest of the draft, it must stay under the 32 KiB that a per-CPU value may have.
#define DRAFT_ITEM_BYTES 32400

struct draft {
  // Of `items`, in bytes: where the open item starts, and where it ends so far.
  __u64 item_start, used;
  __u64 item_state;
  // Where a loop has got to: an address, or a dentry and a mount.
  __u64 cursor, mount;
  __u64 root_dentry, root_mount;
  // The arguments, and then the result.
  __u64 values[8];
  struct syscall_record record;
  __u8 items[DRAFT_ITEM_BYTES];
};

// One for the entry's program and one for the exit's. Where programs can be preempted, the kernel
// only keeps each from running twice on a CPU.
struct {
  __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
  __uint(max_entries, 2);
  __uint(key_size, 4);
  __uint(value_size, sizeof(struct draft));
} drafts SEC(".maps");

// Room for the largest capture; null if there is none.
static __always_inline void* room_in(struct draft* draft) {
  __u64 used = draft->used;
  if (used > DRAFT_ITEM_BYTES - SYSCALL_MAX_CAPTURE_BYTES) return 0;
  LIMIT(used, DRAFT_ITEM_BYTES - SYSCALL_MAX_CAPTURE_BYTES);
  return draft->items + used;
}

static __always_inline void open_item(struct draft* draft) {
  draft->item_start = draft->used;
  draft->used += sizeof(struct syscall_item);
  draft->item_state = ITEM_WHOLE;
}

static __always_inline __u64 item_bytes(const struct draft* draft) {
  return draft->used - draft->item_start - sizeof(struct syscall_item);
}

static __always_inline void close_item(struct draft* draft, __u8 kind, __u8 argument) {
  __u64 start = draft->item_start;
  if (start > DRAFT_ITEM_BYTES - sizeof(struct syscall_item)) {
    draft->used = start;
    return;
  }
  LIMIT(start, DRAFT_ITEM_BYTES - sizeof(struct syscall_item));
  *(struct syscall_item*)(draft->items + start) =
      (struct syscall_item){kind, argument, draft->item_state, item_bytes(draft)};
  draft->used = (draft->used + 7) & ~7ULL;
}

// A program cannot take a page fault, so an absent page is unreadable.
static __noinline long append_memory(struct draft* draft, __u64 address, __u64 bytes) {
  void* to = room_in(draft);
  LIMIT(bytes, SYSCALL_MAX_CAPTURE_BYTES);
  if (!to || bpf_probe_read_user(to, bytes, (void*)address)) {
    draft->item_state = ITEM_UNREADABLE;
    return -1;
  }
  draft->used += bytes;
  return 0;
}

// With its NUL. `room` is at least 1.
static __noinline long append_string(struct draft* draft, __u64 address, __u64 room) {
  void* to = room_in(draft);
  LIMIT(room, SYSCALL_MAX_CAPTURE_BYTES);
  const long bytes = to ? bpf_probe_read_user_str(to, room, (void*)address) : -1;
  if (bytes <= 0) {
    draft->item_state = ITEM_UNREADABLE;
    return -1;
  }
  draft->used += bytes;
  if (bytes < room) return 0;
  char last = 0;
  bpf_probe_read_user(&last, 1, (void*)address + bytes - 1);
  if (last != 0) draft->item_state = ITEM_CUT;
  return 0;
}
