// A process of many idle threads. One of them obeys the lines of stdin, and says "done N" after the
// Nth. What a user who traces it must never see has "secret" in its name, or a negative number.
//   crowd THREADS        work | hide | load LIBRARY | run PROGRAM MODE | become PROGRAM MODE
//   crowd open           works once, and stays
//   crowd secret         works in secret, then again with its privileges given up
//   crowd stranger       keeps working in secret
// flags: -ldl
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "tests/workloads/workload.h"

#define KEPT __attribute__((noinline))

enum { kCalls = 50, kPages = 300, kSecretPages = 1500, kSpinNs = 60000000, kNaps = 3 };

KEPT long step(long number, const char* text) {
  __asm__ volatile("" : "+r"(number) : "r"(text) : "memory");
  return number + 1;
}

static inline __attribute__((always_inline)) void Spin(void (*work)(void)) {
  const int64_t end_ns = ClockNs(CLOCK_THREAD_CPUTIME_ID) + kSpinNs;
  while (ClockNs(CLOCK_THREAD_CPUTIME_ID) < end_ns) {
    if (work) work();
    for (volatile int i = 0; i < 100000 && !work; ++i) {
    }
  }
}

static inline __attribute__((always_inline)) void Work(long sign, long pages, char* text) {
  Spin(NULL);
  for (int i = 0; i < kNaps; ++i) usleep(10000);
  for (long i = 1; i <= kCalls; ++i) step(sign * i, text);
  const long bytes = pages * getpagesize();
  volatile char* memory =
      mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  Require(memory != MAP_FAILED, "mmap");
  madvise((void*)memory, bytes, MADV_NOHUGEPAGE);
  for (long at = 0; at < bytes; at += getpagesize()) memory[at] = 1;
  if (sign < 0) munmap((void*)memory, bytes);
}

KEPT void* open_work(void* unused) {
  prctl(PR_SET_NAME, "worker");
  char text[] = "in the open";
  Work(1, kPages, text);
  return unused;
}

KEPT void secret_work(void) {
  char text[] = "secret";
  prctl(PR_SET_NAME, text);
  Work(-1, kSecretPages, text);
}

static void Load(const char* path) {
  static void* library;
  if (library) dlclose(library);
  library = dlopen(path, RTLD_NOW);
  Require(library != NULL, "dlopen");
  prctl(PR_SET_NAME, strrchr(path, '/') + 1);
  Spin((void (*)(void))dlsym(library, "run_plugin"));
}

// It returns when the child has closed its end of a pipe.
static void Run(char* program, char* mode) {
  int ends[2];
  Require(pipe(ends) == 0, "pipe");
  if (fork() == 0) {
    dup2(ends[1], STDOUT_FILENO);
    close(ends[1]);
    execl(program, program, mode, NULL);
    _exit(127);
  }
  close(ends[1]);
  char byte;
  Require(read(ends[0], &byte, 1) == 0, "read");
  close(ends[0]);
}

static void* Obey(void* unused) {
  char line[4096], word[16], path[4000], mode[16];
  for (int count = 1; fgets(line, sizeof(line), stdin); ++count) {
    Require(sscanf(line, "%15s %3999s %15s", word, path, mode) >= 1, "a command");
    if (strcmp(word, "work") == 0) {
      pthread_t thread;
      Require(pthread_create(&thread, NULL, open_work, NULL) == 0, "pthread_create");
      pthread_join(thread, NULL);
    } else if (strcmp(word, "hide") == 0) {
      prctl(PR_SET_DUMPABLE, 0);
      secret_work();
    } else if (strcmp(word, "load") == 0) {
      Load(path);
    } else if (strcmp(word, "run") == 0) {
      Run(path, mode);
    } else {
      execl(path, path, mode, NULL);
    }
    dprintf(STDOUT_FILENO, "done %d\n", count);
  }
  exit(0);
  return unused;
}

static void* Idle(void* unused) {
  for (;;) pause();
  return unused;
}

int main(int argc, char** argv) {
  Require(argc == 2, "an argument");
  if (strcmp(argv[1], "open") == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    open_work(NULL);
    close(STDOUT_FILENO);
    Idle(NULL);
  }
  if (strcmp(argv[1], "secret") == 0) {
    secret_work();
    Require(setresuid(getuid(), getuid(), getuid()) == 0, "setresuid");
    prctl(PR_SET_DUMPABLE, 1);
    secret_work();
    return 0;
  }
  while (strcmp(argv[1], "stranger") == 0) {
    secret_work();
    usleep(200000);
  }
  pthread_attr_t small;
  pthread_attr_init(&small);
  pthread_attr_setstacksize(&small, 256 << 10);
  const long threads = NumberArgument(argc, argv, 1, 2);
  for (long i = 1; i < threads; ++i) {
    pthread_t thread;
    Require(pthread_create(&thread, &small, i == threads / 2 ? Obey : Idle, NULL) == 0, "a thread");
  }
  dprintf(STDOUT_FILENO, "ready\n");
  Idle(NULL);
}
