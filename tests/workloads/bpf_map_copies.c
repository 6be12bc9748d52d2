// Does what a tracing tool does: keeps a tracepoint's program loaded, and works on a map, during
// which the kernel runs no sampling event's program. The program is attached to nothing. After the
// gate it takes half a second of CPU time.
#include <linux/bpf.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "tests/workloads/workload.h"

static long Bpf(int command, union bpf_attr attr) {
  return syscall(SYS_bpf, command, &attr, sizeof(attr));
}

int main(void) {
  static char value[16384];
  static const struct bpf_insn code[] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K},
                                         {.code = BPF_JMP | BPF_EXIT}};
  static union bpf_attr load, create, update;
  load.prog_type = BPF_PROG_TYPE_TRACEPOINT;
  load.insn_cnt = 2;
  load.insns = (uintptr_t)code;
  load.license = (uintptr_t)"GPL";
  load.prog_name[0] = 'p';
  create.map_type = BPF_MAP_TYPE_ARRAY;
  create.key_size = 4;
  create.value_size = sizeof(value);
  create.max_entries = 1;
  const long map = Bpf(BPF_MAP_CREATE, create);
  if (map < 0 || Bpf(BPF_PROG_LOAD, load) < 0) return 1;
  WaitAtGate();

  update.map_fd = map;
  update.key = update.value = (uintptr_t)value;
  for (const clock_t end = clock() + CLOCKS_PER_SEC / 2; clock() < end;) {
    for (int i = 0; i < 100; ++i) Bpf(BPF_MAP_UPDATE_ELEM, update);
  }
  return 0;
}
