// What the programs that run at a sample share with the daemon. See
// daemon/kernel/perf/sample_hook.h.
#pragma once

#include <linux/types.h>

// The first four bytes of a record that a program writes before a sample. Whole words follow.
enum hook_record_kind {
  // The RED_ZONE_BYTES below the user stack pointer.
  HOOK_RED_ZONE,
  // What bpf/runtime_capture.bpf.c has found.
  HOOK_RUNTIME,
  HOOK_RECORD_KINDS,
  // The same as HOOK_RUNTIME, but written just after its sample.
  HOOK_RUNTIME_AFTER,
};

#define RED_ZONE_BYTES 128
// CPUs beyond this many share the counters of dropped samples.
#define DROP_COUNTERS 256
