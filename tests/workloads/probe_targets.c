// probe_targets N: for i from 0 to N - 1, calls Scale(i, -3, "step"), which returns i * -3 + 4, and
// passes the USDT marker demo:step(i, "step") if its semaphore is raised.
// variant probe_targets_lld: -fuse-ld=lld
// variant probe_targets_mold: -fuse-ld=mold
#define _SDT_HAS_SEMAPHORES 1
#include <string.h>
#include <sys/sdt.h>

#include "tests/workloads/workload.h"

volatile unsigned short demo_step_semaphore __attribute__((section(".probes")));
static const char* volatile label = "step";

__attribute__((noinline)) long Scale(long value, int factor, const char* name) {
  return value * factor + (long)strlen(name);
}

int main(int argc, char** argv) {
  const int calls = (int)NumberArgument(argc, argv, 1, 10);
  long (*volatile scale)(long, int, const char*) = Scale;
  // A probe cannot read text from a page that has not been touched.
  const char* name = strdup(label);
  WaitAtGate();
  for (int i = 0; i < calls; ++i) {
    Require(scale(i, -3, name) == i * -3 + 4, "Scale");
    if (demo_step_semaphore) DTRACE_PROBE2(demo, step, i, name);
  }
  return 0;
}
