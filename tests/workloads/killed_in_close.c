// killed_in_close TRACEPOINT_ID PID: opens that event on that process, and gets SIGKILL while it
// closes it.
#define _GNU_SOURCE
#include <fcntl.h>
#include <linux/perf_event.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

// Returns the end of a pipe whose closing kills this process. The other end is kept out of the way.
static int OpenTrigger(void) {
  int ends[2];
  if (pipe(ends) != 0) exit(1);
  const int reader = fcntl(ends[0], F_DUPFD, 100);
  fcntl(reader, F_SETOWN, getpid());
  fcntl(reader, F_SETSIG, SIGKILL);
  fcntl(reader, F_SETFL, O_ASYNC);
  return ends[1];
}

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  struct perf_event_attr attr = {
      .type = PERF_TYPE_TRACEPOINT, .size = sizeof(attr), .config = strtoul(argv[1], NULL, 10)};
  // One on each side, since kernels differ in the order in which they close a range.
  const int first = OpenTrigger();
  if (syscall(SYS_perf_event_open, &attr, strtol(argv[2], NULL, 10), -1, -1, 0) < 0) return 1;
  const int last = OpenTrigger();
  syscall(SYS_close_range, first, last, 0);
  return 1;
}
