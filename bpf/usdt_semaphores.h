// What usdt_semaphores.bpf.c shares with the daemon.
#pragma once

#include <linux/types.h>

#define USDT_ANSWERS 256

// A process has loaded the file, and waits.
struct usdt_request {
  // Of the probed instruction.
  __u64 address;
  // The daemon answers by storing it in answers[tid % USDT_ANSWERS].
  __u64 time_ns;
  __u32 tid;
};
