// Reads a field at one of the offsets of kernel_offsets.h.
#pragma once

#include "bpf/kernel_offsets.h"
#include "bpf/kernel_types.h"

// 0 if it cannot be read.
static __always_inline __u64 kernel_word(__u64 address) {
  __u64 word;
  bpf_probe_read_kernel(&word, sizeof(word), (void*)address);
  return word;
}
