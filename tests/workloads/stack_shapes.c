// stack_shapes SHAPE [MILLISECONDS [ARGUMENT]]: spins for that much CPU time under a known stack.
//   chain         main > outer > middle > leaf, where the loop is inlined from churn
//   recurse N     N calls of recurse, with 1 KiB each
//   nest N        N calls of nest, with small frames
//   vdso          in clock_gettime
//   signal        in a signal handler
//   thread        in a second thread
//   realign       under a frame that aligns the stack anew
//   library PATH  in library_spin of stack_library.c
//   jit           in generated code, which /tmp/perf-PID.map names; `jit fifo` makes that a FIFO
//   tour          the briefest turn of many shapes, over and over, to be single-stepped
// clang-format off
// flags: gcc -fomit-frame-pointer
// variant stack_shapes_fp: gcc -momit-leaf-frame-pointer
// variant stack_shapes_no_cfi: gcc -g0 -fno-asynchronous-unwind-tables -fno-unwind-tables
// variant stack_shapes_debug_frame: gcc -fomit-frame-pointer -fno-asynchronous-unwind-tables -fno-unwind-tables -gz
// variant stack_shapes_exported: gcc -fomit-frame-pointer -rdynamic -no-pie
// variant stack_shapes_lld: -fomit-frame-pointer -fuse-ld=lld
// variant stack_shapes_lld_fixed: -fomit-frame-pointer -fuse-ld=lld -no-pie
// variant stack_shapes_mold: gcc -fomit-frame-pointer -fuse-ld=mold
// variant stack_shapes_mold_fixed: gcc -fomit-frame-pointer -fuse-ld=mold -no-pie
// variant stack_shapes_protected: gcc -fomit-frame-pointer -fcf-protection
// clang-format on
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sdt.h>
#include <sys/stat.h>

#include "tests/workloads/workload.h"

#define NOT_INLINED __attribute__((noinline))
// After a call, this keeps it from becoming a jump.
#define KEEP_FRAME(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")

// The vdso reads its clock again after each tick, and in an emulator a tick is only a few steps.
#if defined(__x86_64__)
enum { kCanStepThroughVdso = 1 };
#else
enum { kCanStepThroughVdso = 0 };
#endif

static volatile long turns = 1000000;
static void (*volatile loaded_code)(long);

__attribute__((always_inline)) static inline void churn(long count) {
  for (long i = 0; i < count; ++i) __asm__ volatile("" : "+r"(i));  // The hot line.
}

NOT_INLINED static void leaf(void) { churn(turns); }

NOT_INLINED static void middle(void) {
  leaf();
  KEEP_FRAME(0);
}

NOT_INLINED void outer(void) {
  DTRACE_PROBE1(shapes, outer, turns);
  middle();
  KEEP_FRAME(0);
}

NOT_INLINED void recurse(long depth) {
  char room[1024];
  depth > 1 ? recurse(depth - 1) : leaf();
  KEEP_FRAME(room);
}

NOT_INLINED void nest(long depth) {
  depth > 1 ? nest(depth - 1) : leaf();
  KEEP_FRAME(0);
}

NOT_INLINED void realign(long size) {
  _Alignas(64) char aligned[64];
  char sized[size];
  middle();
  KEEP_FRAME(aligned);
  KEEP_FRAME(sized);
}

NOT_INLINED void read_clock(void) {
  for (long i = 0; i <= turns / 100; ++i) ClockNs(CLOCK_MONOTONIC_COARSE);
}

NOT_INLINED void on_signal(int number) {
  middle();
  KEEP_FRAME(number);
}

NOT_INLINED void* in_thread(void* unused) {
  middle();
  KEEP_FRAME(0);
  return unused;
}

NOT_INLINED void call_loaded_code(void) {
  loaded_code(turns);
  KEEP_FRAME(0);
}

// A function with a frame pointer, which counts its argument down.
static void GenerateCode(int map_is_fifo) {
#if defined(__x86_64__)
  const uint8_t code[] = {0x55, 0x48, 0x89, 0xe5, 0x48, 0xff, 0xcf, 0x75, 0xfb, 0x5d, 0xc3};
#else
  const uint32_t code[] = {0xa9bf7bfd, 0x910003fd, 0xf1000400, 0x54ffffe1, 0xa8c17bfd, 0xd65f03c0};
#endif
  char* page = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANON, -1, 0);
  Require(page != MAP_FAILED, "mmap");
  memcpy(page, code, sizeof(code));
  __builtin___clear_cache(page, page + sizeof(code));
  loaded_code = (void (*)(long))page;
  char path[64];
  snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
  unlink(path);
  if (map_is_fifo) {
    Require(mkfifo(path, 0644) == 0, path);
    return;
  }
  FILE* map = fopen(path, "wx");
  Require(map != NULL, path);
  fprintf(map, "%lx %zx JS:*count down.js:1\n", (unsigned long)page, sizeof(code));
  fclose(map);
}

__attribute__((always_inline)) static inline void TakeTurn(const char* shape, long argument) {
  const int tour = strcmp(shape, "tour") == 0;
  if (tour) turns = 2;
  if (tour || strcmp(shape, "chain") == 0) outer();
  if (tour || strcmp(shape, "recurse") == 0) recurse(argument);
  if (tour || strcmp(shape, "nest") == 0) nest(argument);
  if ((tour && kCanStepThroughVdso) || strcmp(shape, "vdso") == 0) read_clock();
  if (tour || strcmp(shape, "signal") == 0) raise(SIGUSR1);
  if (tour || strcmp(shape, "realign") == 0) realign(argument);
  if (loaded_code != NULL) call_loaded_code();
  // A thread must last for several sampling periods to be sampled at all.
  if (strcmp(shape, "thread") == 0) turns = 50000000;
  if (tour || strcmp(shape, "thread") == 0) {
    pthread_t thread;
    Require(pthread_create(&thread, NULL, in_thread, NULL) == 0, "thread");
    pthread_join(thread, NULL);
  }
}

int main(int argc, char** argv) {
  const char* shape = argc > 1 ? argv[1] : "chain";
  const long argument = NumberArgument(argc, argv, 3, 3);
  signal(SIGUSR1, on_signal);
  if (strcmp(shape, "jit") == 0) GenerateCode(argc > 3);
  if (strcmp(shape, "library") == 0 && argc > 3) {
    void* library = dlopen(argv[3], RTLD_LAZY);
    Require(library != NULL, argv[3]);
    loaded_code = (void (*)(long))dlsym(library, "library_spin");
  }
  const int64_t duration_ns = NumberArgument(argc, argv, 2, 300) * 1000000;
  WaitAtGate();
  const int64_t end_ns = ClockNs(CLOCK_PROCESS_CPUTIME_ID) + duration_ns;
  do {
    TakeTurn(shape, argument);
  } while (ClockNs(CLOCK_PROCESS_CPUTIME_ID) < end_ns);
  return 0;
}
