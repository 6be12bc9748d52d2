// Records, just before a sample, what a managed runtime will have changed by the time the daemon
// looks. It only reads the current thread's memory. Each runtime has a file in capture/.
#include "bpf/capture/python.h"
#include "bpf/capture/record.h"
#include "bpf/capture/v8.h"
#include "bpf/sample_hook.h"
#include "bpf/syscalls.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";

// The daemon puts sample_hook.bpf.c's map in its place.
struct {
  __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
  __uint(key_size, 4);
  __uint(value_size, 4);
} outputs SEC(".maps");

// And syscalls.bpf.c's in this one's.
struct {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
  __uint(max_entries, 4096);
} call_records SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_LRU_HASH);
  __uint(max_entries, 4096);
  __type(key, struct capture_key);
  __type(value, struct capture_process);
} processes SEC(".maps");

// A tracepoint's program runs in every task, and another user's process can have the key of one
// that it forked. Its records would take room in the caller's ring.
const volatile int own_tasks_only = 0;
const volatile __u32 caller_uid = 0;

static __always_inline void capture_runtime(void* context, enum hook_record_kind kind,
                                            int is_for_call_ring) {
  if (own_tasks_only && (__u32)bpf_get_current_uid_gid() != caller_uid) return;
  const __u64 mm = kernel_word(bpf_get_current_task() + offsets.task_mm);
  if (mm == 0) return;
  const struct capture_key key = {kernel_word(mm + offsets.mm_start_code),
                                  kernel_word(mm + offsets.mm_end_code),
                                  kernel_word(mm + offsets.mm_start_stack)};
  const struct capture_process* process = bpf_map_lookup_elem(&processes, &key);
  struct capture* capture = this_capture();
  // A program can be interrupted by another, and a uprobe's can be preempted.
  if (!process || !capture || capture->is_busy) return;
  *(volatile __u32*)&capture->is_busy = 1;
  capture->key = key;
  capture->process = *process;
  capture->kind = kind;
  capture->used_bytes = 0;

  switch (capture->process.runtime) {
    case CAPTURE_PYTHON:
      capture_python();
      break;
    case CAPTURE_V8:
      capture_v8(capture);
      break;
  }

  __u64 size = capture->used_bytes;
  barrier_var(size);
  if (is_for_call_ring && size <= sizeof(capture->bytes)) {
    capture->thread = bpf_get_current_pid_tgid();
    capture->kind = RECORD_FRAMES;
    bpf_ringbuf_output(&call_records, &capture->thread, sizeof(struct syscall_tag) + size,
                       BPF_RB_NO_WAKEUP);
  } else if (size <= sizeof(capture->bytes)) {
    bpf_perf_event_output(context, &outputs, BPF_F_CURRENT_CPU, &capture->kind,
                          sizeof(capture->kind) + size);
  }
  *(volatile __u32*)&capture->is_busy = 0;
}

// Returning 0 would drop the sample, and on a tracepoint other tools' events too.
#define CAPTURE_PROGRAM(type, name, kind, is_for_call_ring) \
  SEC(type) int name(void* context) {                       \
    capture_runtime(context, kind, is_for_call_ring);       \
    return 1;                                               \
  }

CAPTURE_PROGRAM("perf_event", tracerd_frames, HOOK_RUNTIME, 0)
CAPTURE_PROGRAM("tracepoint", tracerd_call_frames, HOOK_RUNTIME, 0)
CAPTURE_PROGRAM("uprobe", tracerd_hit_frames, HOOK_RUNTIME, 0)
CAPTURE_PROGRAM("raw_tp", tracerd_late_frames, HOOK_RUNTIME_AFTER, 0)
CAPTURE_PROGRAM("raw_tp", tracerd_raw_frames, HOOK_RUNTIME_AFTER, 1)
