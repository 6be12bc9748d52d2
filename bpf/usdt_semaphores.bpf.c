// Holds a thread that has just loaded a file until the daemon has raised the file's USDT
// semaphores, so that no marker is passed before then. See daemon/sources/events/semaphore_hook.h.
#include "bpf/usdt_semaphores.h"

#include "bpf/probe_registers.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";

// An answer takes well under a millisecond. This is for a daemon that is stopped or starved.
#define MAX_WAIT_NS 500000000
#define MAX_LOOPS (1 << 23)

struct {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
} requests SEC(".maps");

volatile __u64 answers[USDT_ANSWERS] = {};

static long is_over(__u32 index, const struct usdt_request* request) {
  // Unlike a read of the current task's own memory, this lets the scheduler run the daemon on this
  // CPU, even in a kernel that is not preemptible.
  char byte;
  bpf_copy_from_user_task(&byte, 1, (void*)request->address, bpf_get_current_task_btf(), 0);
  return answers[request->tid % USDT_ANSWERS] == request->time_ns ||
         bpf_ktime_get_ns() - request->time_ns > MAX_WAIT_NS;
}

SEC("uprobe.s")
int tracerd_usdt(struct probe_registers* registers) {
  struct usdt_request request;
  __builtin_memset(&request, 0, sizeof(request));
  request.address = registers->ip;
  request.time_ns = bpf_ktime_get_ns();
  request.tid = bpf_get_current_pid_tgid();
  if (bpf_ringbuf_output(&requests, &request, sizeof(request), BPF_RB_FORCE_WAKEUP) == 0) {
    bpf_loop(MAX_LOOPS, is_over, &request, 0);
  }
  return 0;
}
