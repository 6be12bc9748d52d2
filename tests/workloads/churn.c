// churn FOLDER: runs a round of short-lived tasks for each byte of stdin. A round has threads, and
// a program that is new on disk and execs another. After each it prints "<ROUND> N", where N is the
// exact count of lseek calls so far, in all its tasks.
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>
#include <sys/wait.h>

#include "tests/workloads/workload.h"

enum { kCountFd = 100, kThreads = 3, kSeeksEach = 20, kBurstEvery = 10, kBurst = 5000 };

static long* lseeks;

static void Seek(long times) {
  for (long i = 0; i < times; ++i) lseek(kCountFd, i, SEEK_SET);
  __atomic_add_fetch(lseeks, times, __ATOMIC_RELAXED);
}

// Long enough to be sampled now and then.
__attribute__((noinline)) static void Work(void) {
  const int64_t end_ns = ClockNs(CLOCK_THREAD_CPUTIME_ID) + 500000;
  while (ClockNs(CLOCK_THREAD_CPUTIME_ID) < end_ns) {
    for (int i = 0; i < 20000; ++i) __asm__ volatile("");
  }
  Seek(kSeeksEach);
}

static void* Thread(void* name) {
  prctl(PR_SET_NAME, name);
  Work();
  return NULL;
}

static void RunThreads(char* name) {
  pthread_t threads[kThreads];
  for (int i = 0; i < kThreads; ++i) {
    Require(pthread_create(&threads[i], NULL, Thread, name) == 0, "pthread_create");
  }
  for (int i = 0; i < kThreads; ++i) pthread_join(threads[i], NULL);
}

static void RunNewProgram(char* self, const char* path) {
  const int from = open(self, O_RDONLY);
  const int to = open(path, O_WRONLY | O_CREAT | O_EXCL, 0755);
  Require(from >= 0 && to >= 0 && sendfile(to, from, NULL, 1 << 30) > 0, path);
  close(from);
  close(to);
  const pid_t child = fork();
  if (child == 0) {
    execl(path, path, "--then", self, NULL);
    _exit(1);
  }
  int status = 1;
  Require(waitpid(child, &status, 0) == child && status == 0 && unlink(path) == 0, path);
}

int main(int argc, char** argv) {
  Require(argc > 1, "usage");
  const int is_child = strcmp(argv[1], "--then") == 0;
  if (!is_child) {
    Require(dup2(memfd_create("lseeks", 0), kCountFd) == kCountFd &&
                ftruncate(kCountFd, sizeof *lseeks) == 0,
            "memfd");
  }
  lseeks = mmap(NULL, sizeof *lseeks, PROT_READ | PROT_WRITE, MAP_SHARED, kCountFd, 0);
  Require(lseeks != MAP_FAILED, "mmap");
  if (is_child) {
    Work();
    if (argc > 2) execl(argv[2], argv[2], "--then", NULL);
    return argc > 2;
  }
  // Without stdio's buffers, since it seeks on them.
  char text[4096];
  Require(write(STDOUT_FILENO, "ready\n", 6) == 6, "write");
  for (long round = 1; read(STDIN_FILENO, text, 1) == 1; ++round) {
    snprintf(text, sizeof text, "thread%ld", round);
    RunThreads(text);
    snprintf(text, sizeof text, "%s/program%ld", argv[1], round);
    RunNewProgram(argv[0], text);
    if (round % kBurstEvery == 0) Seek(kBurst);
    const int size = snprintf(text, sizeof text, "<%ld> %ld\n", round, *lseeks);
    Require(write(STDOUT_FILENO, text, size) == size, "write");
  }
  return 0;
}
