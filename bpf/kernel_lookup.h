// What the programs in kernel_lookup.bpf.c share with the daemon.
#pragma once

#include <linux/types.h>

// The kernel's KSYM_NAME_LEN, with room for the offset, the size and a module's name.
#define KERNEL_LOOKUP_TEXT_BYTES 640

struct kernel_bounds {
  __u64 text_start;
  __u64 text_end;
  // 0 in a kernel that lists only its functions.
  __u64 image_end;
};
