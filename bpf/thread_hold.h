// What thread_hold.bpf.c shares with the daemon.
#pragma once

#include <linux/types.h>

#define HOLD_ANSWERS 256

// Sent by a thread that now waits for the daemon.
struct hold_request {
  // The address of the probed instruction.
  __u64 address;
  // For a move of the program's code: where that code starts, and the `length` bytes at `source`
  // that are about to be run at `destination`.
  __u64 code_start;
  __u64 source;
  __u64 destination;
  __u64 length;
  // The daemon answers by storing this in answers[tid % HOLD_ANSWERS].
  __u64 time_ns;
  __u32 tid;
};
