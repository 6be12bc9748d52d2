// The settings and maps of call_timing.bpf.c, and what its parts know of a probe hit.
#pragma once

#include "bpf/call_timing.h"
#include "bpf/probe_registers.h"

const volatile struct call_settings settings = {};
struct call_state state = {};

#define HASH_MAP(name, key_type, value_type, entries) \
  struct {                                            \
    __uint(type, BPF_MAP_TYPE_HASH);                  \
    __uint(max_entries, entries);                     \
    __uint(key_size, sizeof(key_type));               \
    __uint(value_size, sizeof(value_type));           \
  } name SEC(".maps")

// The daemon sizes these. A thread's own frames stay when its calls return, which spares each later
// call an insertion and a deletion; the daemon removes those of dead threads.
HASH_MAP(frames, struct call_frame_key, struct call_frame, 1);
HASH_MAP(cells, struct duration_key, struct duration_cell, 1);
HASH_MAP(sites, __u64, struct call_site, 1);

struct {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
} events SEC(".maps");

// One probe hit.
struct hit {
  void* context;
  __u64 ids;
  __u64 position;
  __u32 thread;
  // The key of the first frame of the stack that the call belongs on.
  struct call_frame_key key;
  // The frame at `key`, which holds the stack's depth.
  struct call_frame* first;
  // For user functions: the thread's own first frame.
  struct call_frame* clock;
};

static __always_inline __u32 copy_number(void) {
  __u64 mark;
  asm volatile("%0 = %1 ll" : "=r"(mark) : "i"(CALL_COPY_MARK));
  return mark;
}

static __always_inline int ends_by_instructions(void) {
  return settings.user && !settings.return_probes;
}

static __always_inline const volatile struct call_function* function_at(__u64 index) {
  return &settings.function[index % CALL_MAX_FUNCTIONS];
}
