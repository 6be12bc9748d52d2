// Takes a command on each line of stdin, and answers it with "done" and the command's number:
//   call N     calls `work` N times
//   orphan     leaves a grandchild, whose parent exits, to take the commands from here on
//   hot        calls `hot` through `warm` until the next command comes, and `cold` now and then
//   nest N     calls `outer`, which calls `work` N times, and prints the nanoseconds that it took
//   fibers     makes 20 calls of `request` that overlap, on 4 fibers
// flags: -D_GNU_SOURCE
// variant serve_calls_next: -D_GNU_SOURCE -DNEXT_VERSION
#include <poll.h>
#include <string.h>
#include <ucontext.h>

#include "tests/workloads/workload.h"

#define CALLED __attribute__((noinline))

static volatile long sink;

#ifdef NEXT_VERSION
// It moves the functions that follow.
CALLED int added(int value) { return printf("%d %d\n", value, value * value); }
#endif

CALLED void work(long value) { sink = value; }
CALLED void hot(long value) { sink = value + 1; }
CALLED void cold(long value) { sink = value + 2; }

CALLED void warm(long value) {
  hot(value);
  sink = 0;
}

CALLED void outer(long count) {
  for (long i = 0; i < count; ++i) work(i);
  sink = 0;
}

static void RunHot(void) {
  struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
  long rounds = 0;
  for (int64_t next_ns = 0; poll(&input, 1, 0) == 0;) {
    for (int i = 0; i < 100; ++i) warm(i);
    if (ClockNs(CLOCK_MONOTONIC) < next_ns) continue;
    cold(rounds++);
    next_ns = ClockNs(CLOCK_MONOTONIC) + 50000000;
  }
  printf("cold %ld\n", rounds);
}

enum { kFibers = 4, kRequests = 20 };
static ucontext_t scheduler, fibers[kFibers];
static int finished[kFibers];

// It returns how many nanoseconds it took, by its own clock.
CALLED long request(int fiber, int yields) {
  const int64_t start_ns = ClockNs(CLOCK_MONOTONIC);
  for (int i = 0; i < yields; ++i) swapcontext(&fibers[fiber], &scheduler);
  return ClockNs(CLOCK_MONOTONIC) - start_ns;
}

static void RunFiber(int fiber) {
  for (int id = fiber; id < kRequests; id += kFibers) sink = request(fiber, 1 + id % 3);
  finished[fiber] = 1;
}

static void RunFibers(void) {
  static char stacks[kFibers][65536];
  for (int i = 0; i < kFibers; ++i) {
    getcontext(&fibers[i]);
    fibers[i].uc_stack = (stack_t){.ss_sp = stacks[i], .ss_size = sizeof(stacks[i])};
    fibers[i].uc_link = &scheduler;
    makecontext(&fibers[i], (void (*)(void))RunFiber, 1, i);
  }
  for (int turn = 0; turn < 20 * kFibers; ++turn) {
    if (finished[turn % kFibers]) continue;
    usleep(2000);
    swapcontext(&scheduler, &fibers[turn % kFibers]);
  }
}

static void LeaveOrphan(void) {
  if (fork() != 0) {
    struct pollfd hangup = {.fd = STDIN_FILENO};
    poll(&hangup, 1, -1);
    exit(0);
  }
  if (fork() != 0) _exit(0);
  printf("orphan %d\n", getpid());
}

int main(void) {
  setvbuf(stdin, NULL, _IONBF, 0);
  setvbuf(stdout, NULL, _IOLBF, 0);
  puts("ready");
  char line[64];
  for (int number = 1; fgets(line, sizeof(line), stdin) != NULL; ++number) {
    const long count = strtol(line + strcspn(line, " "), NULL, 10);
    for (long i = 0; strncmp(line, "call", 4) == 0 && i < count; ++i) work(i);
    if (strncmp(line, "orphan", 6) == 0) LeaveOrphan();
    if (strncmp(line, "hot", 3) == 0) RunHot();
    if (strncmp(line, "fibers", 6) == 0) RunFibers();
    if (strncmp(line, "nest", 4) == 0) {
      const int64_t start_ns = ClockNs(CLOCK_MONOTONIC);
      outer(count);
      printf("took %ld\n", (long)(ClockNs(CLOCK_MONOTONIC) - start_ns));
    }
    printf("done %d\n", number);
  }
  return 0;
}
