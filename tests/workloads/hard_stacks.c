// hard_stacks SHAPE MILLISECONDS: spends that much CPU time under a stack that is hard to unwind.
//   calls        main > repeat > tiny, framed and tail, which are there to be probed
//   library      main > sort > the C library's qsort > order
//   thread       the same in a second thread
//   signal       the same in a signal handler
//   other_stack  main > wait_for_signal > on_alarm > spin, on the alternate signal stack
//   moved        main > spin, with the program's text moved to anonymous memory
//   memfd        in generated code that lies in a memfd, named by the next argument
//   late_map     in generated code whose map is written only at the exit
// clang-format off
// flags: gcc -fomit-frame-pointer -fcf-protection=none
// variant hard_stacks_fp: gcc
// variant hard_stacks_fixed: gcc -fomit-frame-pointer -no-pie -Wl,-z,noseparate-code
// variant hard_stacks_lld: -fomit-frame-pointer -fuse-ld=lld
// clang-format on
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>

#include "tests/workloads/workload.h"

#ifdef __clang__
#define KEPT __attribute__((noinline))
#else
#define KEPT __attribute__((noipa))
#endif
// After a call, this keeps it from becoming a jump.
#define KEEP_FRAME(value) __asm__ volatile("" : : "r"(value) : "memory")

static int64_t end_ns;
static volatile sig_atomic_t alarmed;

static int HasTime(void) { return ClockNs(CLOCK_PROCESS_CPUTIME_ID) < end_ns; }

KEPT long tiny(long n) { return n * 3 + 1; }

KEPT long framed(long n) {
  volatile long room[5];
  room[0] = tiny(n);
  return room[0];
}

KEPT long tail(long n) { return tiny(n + 1); }

KEPT void repeat(void) {
  for (long i = 0; i < 1000; ++i) KEEP_FRAME(tiny(i) + framed(i) + tail(i));
}

KEPT int order(const void* a, const void* b) { return *(const int*)a - *(const int*)b; }

KEPT void* sort(void* unused) {
  static int numbers[5000];
  do {
    for (int i = 0; i < 5000; ++i) numbers[i] = i * 7919 % 5003;
    qsort(numbers, 5000, sizeof(int), order);
  } while (HasTime());
  return unused;
}

KEPT void on_signal(int number) {
  sort(NULL);
  KEEP_FRAME(number);
}

KEPT void spin(void) {
  do {
    for (volatile int i = 0; i < 1000000; ++i) continue;
  } while (HasTime());
}

KEPT void on_alarm(int number) {
  spin();
  alarmed = number;
}

KEPT void wait_for_signal(void) {
  static char room[256 * 1024];
  const stack_t stack = {.ss_sp = room, .ss_size = sizeof(room)};
  const struct sigaction action = {.sa_handler = on_alarm, .sa_flags = SA_ONSTACK};
  const struct itimerval soon = {.it_value = {.tv_usec = 20000}};
  Require(sigaltstack(&stack, NULL) == 0 && sigaction(SIGVTALRM, &action, NULL) == 0 &&
              setitimer(ITIMER_VIRTUAL, &soon, NULL) == 0,
          "signal");
  while (!alarmed) continue;
}

static void MoveText(void) {
  FILE* maps = fopen("/proc/self/maps", "r");
  unsigned long start = 0, end = 0;
  while ((unsigned long)spin >= end)
    Require(fscanf(maps, "%lx-%lx%*[^\n]", &start, &end) == 2, "maps");
  const size_t size = end - start;
  char* copy = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
  memcpy(copy, (void*)start, size);
  __builtin___clear_cache(copy, copy + size);
  Require(mprotect(copy, size, PROT_READ | PROT_EXEC) == 0 &&
              mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, start) == (void*)start,
          "mremap");
}

static void WriteMap(const void* code) {
  char path[64];
  snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
  unlink(path);
  FILE* map = fopen(path, "wx");
  Require(map != NULL, path);
  fprintf(map, "%lx 40 Counter.Down()\n", (unsigned long)code);
  fclose(map);
  fprintf(stderr, "wrote %s\n", path);
}

// Without a name for a memfd, the code lies in anonymous memory and the map comes last.
KEPT void run_generated(const char* memfd_name) {
#if defined(__x86_64__)
  const uint8_t code[] = {0x55, 0x48, 0x89, 0xe5, 0x48, 0xff, 0xcf, 0x75, 0xfb, 0x5d, 0xc3};
#else
  const uint32_t code[] = {0xa9bf7bfd, 0x910003fd, 0xf1000400, 0x54ffffe1, 0xa8c17bfd, 0xd65f03c0};
#endif
  const int fd = memfd_name ? memfd_create(memfd_name, 0) : -1;
  Require(!memfd_name || ftruncate(fd, 4096) == 0, "memfd");
  char* page = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
                    memfd_name ? MAP_SHARED : MAP_PRIVATE | MAP_ANON, fd, 0);
  Require(page != MAP_FAILED, "mmap");
  memcpy(page, code, sizeof(code));
  __builtin___clear_cache(page, page + sizeof(code));
  if (memfd_name) WriteMap(page);
  while (HasTime()) ((void (*)(long))page)(1000000);
  if (!memfd_name) WriteMap(page);
}

int main(int argc, char** argv) {
  const char* shape = argc > 1 ? argv[1] : "calls";
  if (strcmp(shape, "moved") == 0) MoveText();
  WaitAtGate();
  end_ns = ClockNs(CLOCK_PROCESS_CPUTIME_ID) + NumberArgument(argc, argv, 2, 300) * 1000000;
  while (strcmp(shape, "calls") == 0 && HasTime()) repeat();
  if (strcmp(shape, "library") == 0) sort(NULL);
  if (strcmp(shape, "thread") == 0) {
    pthread_t thread;
    Require(pthread_create(&thread, NULL, sort, NULL) == 0, "thread");
    pthread_join(thread, NULL);
  }
  if (strcmp(shape, "signal") == 0) {
    signal(SIGUSR1, on_signal);
    raise(SIGUSR1);
  }
  if (strcmp(shape, "other_stack") == 0) wait_for_signal();
  if (strcmp(shape, "moved") == 0) spin();
  if (strcmp(shape, "memfd") == 0) run_generated(argv[3]);
  if (strcmp(shape, "late_map") == 0) run_generated(NULL);
  return 0;
}
