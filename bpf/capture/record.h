// The record that a runtime's part of runtime_capture.bpf.c fills.
#pragma once

#include "bpf/kernel_word.h"
#include "bpf/runtime_capture.h"

#define MAX_RECORD_BYTES 20480
// The most that can be added to a record at once.
#define MAX_PART_BYTES 512
#define WORKSPACE_WORDS 96

const volatile struct kernel_offsets offsets = {};

// A CPU's capture in progress. It is not on the stack, so that functions without arguments can
// share it: the kernel verifies such a global function only once, however often a loop calls it.
struct capture {
  __u32 is_busy;
  __u32 used_bytes;
  struct capture_key key;
  struct capture_process process;
  // For the runtime's own use. It holds what the last capture left there.
  __u64 workspace[WORKSPACE_WORDS];
  // In the ring of system calls the record starts here, with a syscall_tag.
  __u32 thread;
  // In a ring of samples it starts here.
  __u32 kind;
  __u8 bytes[MAX_RECORD_BYTES + MAX_PART_BYTES];
};

struct {
  __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, struct capture);
} captures SEC(".maps");

static __always_inline struct capture* this_capture(void) {
  const __u32 first = 0;
  return bpf_map_lookup_elem(&captures, &first);
}

// Room for MAX_PART_BYTES, or null if the record is full. To keep what was written there, add its
// size, in whole words, to used_bytes.
static __always_inline void* record_end(struct capture* capture) {
  __u64 used = capture->used_bytes;
  barrier_var(used);
  return used <= MAX_RECORD_BYTES ? capture->bytes + used : 0;
}

// 0 if it cannot be read, as when its page is not in memory.
static __always_inline __u64 user_word(__u64 address) {
  __u64 word;
  bpf_probe_read_user(&word, sizeof(word), (void*)address);
  return word;
}

// Reads `size` bytes, or `room` if that is less. Returns whether it could.
static __always_inline int read_user(void* to, __u64 room, __u64 address, __u64 size) {
  barrier_var(size);
  if (size > room) size = room;
  return bpf_probe_read_user(to, size, (void*)address) == 0;
}
