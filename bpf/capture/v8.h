// Follows the current thread's frame pointers, and records the function of each closure, which the
// collector may move at any moment. lib/runtimes/v8/capture_format.h explains the record.
#pragma once

#include "bpf/capture/record.h"
#include "bpf/probe_registers.h"
#include "lib/runtimes/v8/capture_format.h"

#define MAX_V8_FRAMES 512
// The words that are read below a frame's record.
#define V8_SLOTS 6
// An exit frame is looked for in this many blocks of the stack.
#define V8_SEARCH_BLOCKS 16
#define V8_BLOCK_WORDS 64

// From Linux 5.15. Before that, the verifier must not reach the call that gives them.
const volatile int has_user_registers = 0;

struct v8_walk {
  // The next frame, and where its code is.
  __u64 frame, address;
  // The start of the next block to search.
  __u64 search;
  __u64 words[V8_BLOCK_WORDS + 2];
};

_Static_assert(sizeof(struct v8_walk) <= 8 * WORKSPACE_WORDS, "");
_Static_assert(sizeof(struct v8_settings) <= 8 * CAPTURE_SETTING_WORDS, "");

static __always_inline int v8_is_object(__u64 word) { return (word & 0xffff000000000007) == 1; }

static __always_inline __u64 v8_field(__u64 object, __u64 offset) {
  return user_word(object - 1 + offset);
}

static __always_inline __u64 v8_slot(const struct v8_walk* walk, __u64 offset) {
  __u64 index = (offset / 8 + V8_SLOTS) & 7;
  barrier_var(index);
  return walk->words[index];
}

// arm64 may sign a return address in its upper bits.
static __always_inline __u64 v8_call_before(__u64 return_address) {
  return (return_address << 16 >> 16) - 1;
}

static __always_inline void v8_add(struct capture* capture, struct v8_entry* entry) {
  bpf_probe_read_user(&entry->code_bytes, 4, (void*)(entry->address & ~3ULL));
  capture->used_bytes += sizeof(*entry);
}

// Records one frame, and moves to its caller. Returns whether the walk can go on.
__noinline int v8_step(void) {
  struct capture* capture = this_capture();
  if (!capture) return 0;
  const struct v8_settings* settings = (void*)capture->process.settings;
  struct v8_walk* walk = (void*)capture->workspace;
  struct v8_entry* entry = record_end(capture);
  const __u64 frame = walk->frame;
  if (!entry || bpf_probe_read_user(walk->words, 8 * (V8_SLOTS + 2), (__u64*)frame - V8_SLOTS)) {
    return 0;
  }
  const __u64 closure = v8_slot(walk, settings->closure_slot);
  if (v8_is_object(v8_slot(walk, settings->marker_slot)) && v8_is_object(closure)) {
    const __u64 shared = v8_field(closure, settings->closure_shared);
    const __u64 script = v8_field(shared, settings->shared_script);
    *entry = (struct v8_entry){.frame_pointer = frame,
                               .address = walk->address,
                               .shared = shared,
                               .bytecode = v8_slot(walk, settings->bytecode_slot),
                               .bytecode_offset = v8_slot(walk, settings->bytecode_offset_slot),
                               .script_id = v8_field(script, settings->script_id) >> 32,
                               .literal_id = v8_field(shared, settings->shared_literal_id)};
    if (v8_is_object(script)) v8_add(capture, entry);
  }
  walk->frame = walk->words[V8_SLOTS];
  walk->address = v8_call_before(walk->words[V8_SLOTS + 1]);
  return walk->frame > frame;
}

__noinline int v8_follow_frames(void) {
  for (int i = 0; i < MAX_V8_FRAMES && v8_step(); ++i) {
  }
  return 0;
}

// Returns whether the next block has an exit frame, and then has moved the walk there. Such a frame
// has its own stack pointer below its marker.
__noinline int v8_search_block(void) {
  struct capture* capture = this_capture();
  if (!capture) return 0;
  const struct v8_settings* settings = (void*)capture->process.settings;
  struct v8_walk* walk = (void*)capture->workspace;
  const __u64 start = walk->search;
  walk->search += 8 * V8_BLOCK_WORDS;
  if (bpf_probe_read_user(walk->words, sizeof(walk->words), (void*)start)) return 0;
  for (int i = 0; i < V8_BLOCK_WORDS; ++i) {
    const __u64 frame = start + 8 * (i + 2);
    const __u64 marker = walk->words[i + 1];
    if (marker < 64 && (settings->exit_markers >> marker & 1) &&
        frame - walk->words[i] <= V8_MAX_EXIT_FRAME_BYTES && walk->words[i + 2] > frame) {
      walk->frame = frame;
      return 1;
    }
  }
  return 0;
}

static __always_inline void capture_v8(struct capture* capture) {
  if (!has_user_registers) return;
  struct v8_walk* walk = (void*)capture->workspace;
  struct v8_entry* first = record_end(capture);
  struct probe_registers* user = (void*)walk->words;
  if (!first || bpf_probe_read_kernel(user, sizeof(*user),
                                      (void*)bpf_task_pt_regs(bpf_get_current_task_btf()))) {
    return;
  }
  walk->frame = PROBE_FRAME_POINTER(user);
  walk->address = user->ip;
  walk->search = user->sp;
  *first = (struct v8_entry){.address = v8_call_before(probe_return_address(user, 1))};
  v8_add(capture, first);
  v8_follow_frames();
  // The C library and others use the frame pointer's register for data.
  for (int i = 0; i < V8_SEARCH_BLOCKS && capture->used_bytes == sizeof(*first); ++i) {
    if (v8_search_block()) v8_follow_frames();
  }
}
