// The registers that a kprobe or uprobe gives its program. Their layout is part of the kernel's
// interface to user space, so it needs no relocation.
#pragma once

#include "bpf/kernel_types.h"

#if defined(__TARGET_ARCH_x86)

struct probe_registers {
  __u64 r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di, orig_ax;
  __u64 ip, cs, flags, sp, ss;
};
#define PROBE_ARGUMENTS(r) {(r)->di, (r)->si, (r)->dx, (r)->cx, (r)->r8, (r)->r9}
#define PROBE_RESULT(r) ((r)->ax)
#define PROBE_FRAME_POINTER(r) ((r)->bp)
// How much higher the stack pointer is in a return probe than at the entry.
#define PROBE_RETURN_POP 8

// Only where the function has no frame: at its entry, or at a return or a tail call.
static __always_inline __u64 probe_return_address(struct probe_registers* registers, int user) {
  __u64 address = 0;
  if (user) {
    bpf_probe_read_user(&address, sizeof(address), (void*)registers->sp);
  } else {
    bpf_probe_read_kernel(&address, sizeof(address), (void*)registers->sp);
  }
  return address;
}

#elif defined(__TARGET_ARCH_arm64)

struct probe_registers {
  __u64 x[31], sp, ip, flags;
};
#define PROBE_ARGUMENTS(r) {(r)->x[0], (r)->x[1], (r)->x[2], (r)->x[3], (r)->x[4], (r)->x[5]}
#define PROBE_RESULT(r) ((r)->x[0])
#define PROBE_FRAME_POINTER(r) ((r)->x[29])
#define PROBE_RETURN_POP 0

static __always_inline __u64 probe_return_address(struct probe_registers* registers, int user) {
  return registers->x[30];
}

#endif
