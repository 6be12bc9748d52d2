// Holds a thread at a uprobe until the daemon has changed its memory. See
// daemon/kernel/probes/thread_hold.h.
#include "bpf/thread_hold.h"

#include <linux/mman.h>

#include "bpf/probe_registers.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";

// An answer takes well under a millisecond. This is for a daemon that is stopped or starved.
#define MAX_WAIT_NS 500000000
#define MAX_LOOPS (1 << 23)
#define SMALL_PAGE 4096ULL
#define HUGE_PAGE (2ULL << 20)

struct mm_struct___code {
  unsigned long start_code, end_code;
} RELOCATED;

struct task_struct___code {
  struct mm_struct___code* mm;
} RELOCATED;

struct {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
} requests SEC(".maps");

volatile __u64 answers[HOLD_ANSWERS] = {};

static long is_over(__u32 index, const struct hold_request* request) {
  // Unlike a plain read of user memory, this lets the scheduler run the daemon on this CPU, even in
  // a kernel that is not preemptible.
  char byte;
  bpf_copy_from_user_task(&byte, 1, (void*)request->address, bpf_get_current_task_btf(), 0);
  return answers[request->tid % HOLD_ANSWERS] == request->time_ns ||
         bpf_ktime_get_ns() - request->time_ns > MAX_WAIT_NS;
}

static __always_inline int hold(__u64 address, __u64 code_start, __u64 source, __u64 destination,
                                __u64 length) {
  struct hold_request request;
  __builtin_memset(&request, 0, sizeof(request));
  request.address = address;
  request.code_start = code_start;
  request.source = source;
  request.destination = destination;
  request.length = length;
  request.time_ns = bpf_ktime_get_ns();
  request.tid = bpf_get_current_pid_tgid();
  if (bpf_ringbuf_output(&requests, &request, sizeof(request), BPF_RB_FORCE_WAKEUP) == 0) {
    bpf_loop(MAX_LOOPS, is_over, &request, 0);
  }
  return 0;
}

// A JIT's calls are for other memory, and are not held.
static __always_inline int hold_if_code(__u64 address, __u64 source, __u64 destination,
                                        __u64 length) {
  const struct task_struct___code* task = (void*)bpf_get_current_task();
  const __u64 start = BPF_CORE_READ(task, mm, start_code);
  if (destination >= BPF_CORE_READ(task, mm, end_code) || destination + length <= start) return 0;
  return hold(address, start, source, destination, length);
}

SEC("uprobe.s")
int tracerd_hold(struct probe_registers* registers) { return hold(registers->ip, 0, 0, 0, 0); }

// Reads without a page fault, which memory that was just copied does not need.
static __always_inline int starts_alike(__u64 one, __u64 other) {
  __u64 a[4], b[4];
  return bpf_probe_read_user(a, sizeof(a), (void*)one) == 0 &&
         bpf_probe_read_user(b, sizeof(b), (void*)other) == 0 &&
         ((a[0] ^ b[0]) | (a[1] ^ b[1]) | (a[2] ^ b[2]) | (a[3] ^ b[3])) == 0;
}

SEC("uprobe.s")
int tracerd_protect(struct probe_registers* registers) {
  const __u64 arguments[] = PROBE_ARGUMENTS(registers);
  const struct task_struct___code* task = (void*)bpf_get_current_task();
  const __u64 start = BPF_CORE_READ(task, mm, start_code);
  const __u64 first_page = start & ~(SMALL_PAGE - 1);
  const __u64 first_huge_page = (start + HUGE_PAGE - 1) & ~(HUGE_PAGE - 1);
  // The daemon cannot write to a copy once it is read-only, so a copy that has yet to be moved is
  // recognised by its first bytes.
  __u64 destination = arguments[0];
  if (starts_alike(arguments[0], first_page)) {
    destination = first_page;
  } else if (starts_alike(arguments[0], first_huge_page)) {
    destination = first_huge_page;
  }
  if ((arguments[2] & PROT_WRITE) != 0 && (arguments[2] & PROT_EXEC) == 0) return 0;
  return hold_if_code(registers->ip, arguments[0], destination, arguments[1]);
}

SEC("uprobe.s")
int tracerd_remap(struct probe_registers* registers) {
  const __u64 arguments[] = PROBE_ARGUMENTS(registers);
  if ((arguments[3] & MREMAP_FIXED) == 0) return 0;
  return hold_if_code(registers->ip, arguments[0], arguments[4], arguments[1]);
}
