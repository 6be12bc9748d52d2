// Where a system call has its number, its arguments and its result.
#pragma once

#include "bpf/probe_registers.h"
#include "bpf/syscalls.h"

struct thread_info___calls {
  unsigned long flags;
  __u32 status;
} RELOCATED;

struct task_struct___abi {
  struct thread_info___calls thread_info;
} RELOCATED;

#if defined(__TARGET_ARCH_x86)

#define TS_COMPAT 2
#define I386_SOCKETCALL 102
#define SOCKETCALL_KINDS 21

// Of the call, and not of the program: 64-bit code can make 32-bit calls.
static __always_inline int is_32_bit_call(struct task_struct___abi* task) {
  return (task->thread_info.status & TS_COMPAT) != 0;
}

static __always_inline __s32 number_at_exit(struct probe_registers* registers) {
  return registers->orig_ax;
}

static __always_inline __u32 slot_of_32_bit_call(struct probe_registers* registers, __u32 number) {
  const __u32 kind = registers->bx;
  if (number == I386_SOCKETCALL && kind < SOCKETCALL_KINDS) return SYSCALL_SOCKETCALL_SLOT + kind;
  return number < SYSCALL_OTHER_SLOT ? number : SYSCALL_OTHER_SLOT;
}

static __always_inline void read_arguments(struct probe_registers* r, __u32 slot, __u64* to) {
  if (slot < SYSCALL_SLOTS_PER_ABI) {
    to[0] = r->di, to[1] = r->si, to[2] = r->dx, to[3] = r->r10, to[4] = r->r8, to[5] = r->r9;
    return;
  }
  __u32 words[SYSCALL_ARGUMENTS] = {r->bx, r->cx, r->dx, r->si, r->di, r->bp};
  if (slot >= SYSCALL_SLOTS_PER_ABI + SYSCALL_SOCKETCALL_SLOT) {
    bpf_probe_read_user(words, sizeof(words), (void*)(__u64)words[1]);
  }
#pragma unroll
  for (int i = 0; i < SYSCALL_ARGUMENTS; ++i) to[i] = words[i];
}

#elif defined(__TARGET_ARCH_arm64)

#define TIF_32BIT 22

struct pt_regs___calls {
  __u64 orig_x0;
  __s32 syscallno;
} RELOCATED;

static __always_inline int is_32_bit_call(struct task_struct___abi* task) {
  return task->thread_info.flags >> TIF_32BIT & 1;
}

static __always_inline __s32 number_at_exit(struct probe_registers* registers) {
  return ((struct pt_regs___calls*)registers)->syscallno;
}

static __always_inline __u32 slot_of_32_bit_call(struct probe_registers* registers, __u32 number) {
  return number < SYSCALL_OTHER_SLOT ? number : SYSCALL_OTHER_SLOT;
}

static __always_inline void read_arguments(struct probe_registers* r, __u32 slot, __u64* to) {
  to[0] = ((struct pt_regs___calls*)r)->orig_x0;
  to[1] = r->x[1], to[2] = r->x[2], to[3] = r->x[3], to[4] = r->x[4], to[5] = r->x[5];
}

#endif

static __always_inline __u64 slot_of(void* task, struct probe_registers* registers, __u32 number) {
  __u64 slot = number < SYSCALL_OTHER_SLOT ? number : SYSCALL_OTHER_SLOT;
  if (is_32_bit_call(task)) slot = SYSCALL_SLOTS_PER_ABI + slot_of_32_bit_call(registers, number);
  return slot;
}
