// Finds the current thread's CPython state, whether or not the thread holds the GIL. A state is
// recognised by its pthread_t, which needs no knowledge of the C library or of pid namespaces.
#pragma once

#include "bpf/capture/record.h"
#include "lib/runtimes/python/capture_format.h"

// A search looks at the square of this many threads and interpreters.
#define SEARCH_STEPS 64
// A pthread_t is the thread pointer on x86-64, and on arm64 lies a little below it.
#define MAX_PTHREAD_BYTES 4096

struct python_walk {
  // For the search.
  __u64 thread_pointer, interpreter, thread;
  // The next frame, and the C frame of its run.
  __u64 frame, cframe;
  // Of the code object in hand.
  __u64 code, hash, unread_texts;
  struct python_characters name, file;
  // A copy of a frame, then of its code object. A word can be read at any offset.
  __u8 object[PYTHON_OBJECT_BYTES + 8];
};

_Static_assert(sizeof(struct python_walk) <= 8 * WORKSPACE_WORDS, "");
_Static_assert(sizeof(struct python_layout) <= 8 * CAPTURE_SETTING_WORDS, "");

// The state that each thread last had.
struct {
  __uint(type, BPF_MAP_TYPE_LRU_HASH);
  __uint(max_entries, 8192);
  __type(key, __u64);
  __type(value, __u64);
} python_threads SEC(".maps");

static __always_inline const struct python_layout* python_layout_of(struct capture* capture) {
  return (void*)capture->process.settings;
}

static __always_inline struct python_walk* python_walk_of(struct capture* capture) {
  return (void*)capture->workspace;
}

// Starts the walk at this state's innermost frame, if it has one and is the current thread's.
static __always_inline int python_try_thread(struct capture* capture, __u64 thread) {
  const struct python_layout* layout = python_layout_of(capture);
  struct python_walk* walk = python_walk_of(capture);
  // arm64 stores a new program's thread pointer only when it first leaves the CPU. That thread's
  // state is the last in the list.
  const int is_ours =
      walk->thread_pointer == 0
          ? user_word(thread + layout->thread_next) == 0
          : walk->thread_pointer - user_word(thread + layout->thread_id) < MAX_PTHREAD_BYTES;
  if (!is_ours) return 0;
  walk->cframe = layout->thread_cframe ? user_word(thread + layout->thread_cframe) : 0;
  walk->frame = user_word(layout->thread_frame ? thread + layout->thread_frame
                                               : walk->cframe + layout->cframe_frame);
  return walk->frame != 0;
}

// Looks at one thread state, or moves to the next interpreter. Returns whether the search goes on.
__noinline int python_search_step(void) {
  struct capture* capture = this_capture();
  if (!capture) return 0;
  const struct python_layout* layout = python_layout_of(capture);
  struct python_walk* walk = python_walk_of(capture);
  if (walk->thread != 0) {
    if (python_try_thread(capture, walk->thread)) return 0;
    walk->thread = user_word(walk->thread + layout->thread_next);
    return 1;
  }
  if (walk->interpreter == 0) return 0;
  walk->thread = user_word(walk->interpreter + layout->interpreter_threads);
  walk->interpreter = user_word(walk->interpreter + layout->interpreter_next);
  return 1;
}

// Two short loops are verified much sooner than a long one.
__noinline int python_search_steps(void) {
  for (int i = 0; i < SEARCH_STEPS; ++i) {
    if (!python_search_step()) return 0;
  }
  return 1;
}

// Returns whether the current thread is running Python code, and then has started the walk.
__noinline int python_find_thread(void) {
  struct capture* capture = this_capture();
  if (!capture) return 0;
  struct python_walk* walk = python_walk_of(capture);
  walk->thread_pointer = kernel_word(bpf_get_current_task() + offsets.task_thread_pointer);
  walk->frame = walk->code = 0;
  const __u64 key = python_mix(capture->key.start_stack, bpf_get_current_pid_tgid());
  const __u64* known = bpf_map_lookup_elem(&python_threads, &key);
  if (known && python_try_thread(capture, *known)) return 1;

  walk->thread = 0;
  walk->interpreter = user_word(python_layout_of(capture)->interpreters);
  for (int i = 0; i < SEARCH_STEPS && python_search_steps(); ++i) {
  }
  if (walk->frame == 0) return 0;
  bpf_map_update_elem(&python_threads, &key, &walk->thread, BPF_ANY);
  return 1;
}
