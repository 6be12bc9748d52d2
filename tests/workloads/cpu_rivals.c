// cpu_rivals N MILLISECONDS: N processes named "rival" spin on CPU 0, each for that much CPU time.
// Each then prints, as JSON, its tid and how long the kernel says that it ran and waited to run.
#define _GNU_SOURCE
#include <sched.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "tests/workloads/workload.h"

static void Spin(long milliseconds) {
  prctl(PR_SET_NAME, "rival");
  while (ClockNs(CLOCK_THREAD_CPUTIME_ID) < milliseconds * 1000000) {
  }
  char line[128];
  FILE* file = fopen("/proc/self/schedstat", "r");
  Require(file != NULL && fgets(line, sizeof(line), file) != NULL, "schedstat");
  fclose(file);
  char* rest = NULL;
  const long long run_ns = strtoll(line, &rest, 10);
  printf("{\"type\":\"rival\",\"tid\":%d,\"run_ns\":%lld,\"wait_ns\":%lld}\n", getpid(), run_ns,
         strtoll(rest, NULL, 10));
}

int main(int argc, char** argv) {
  cpu_set_t first;
  CPU_ZERO(&first);
  CPU_SET(0, &first);
  Require(sched_setaffinity(0, sizeof(first), &first) == 0, "sched_setaffinity");
  WaitAtGate();
  for (long i = 0; i < NumberArgument(argc, argv, 1, 3); ++i) {
    const pid_t child = fork();
    Require(child >= 0, "fork");
    if (child != 0) continue;
    Spin(NumberArgument(argc, argv, 2, 300));
    return 0;
  }
  while (wait(NULL) > 0) {
  }
  return 0;
}
