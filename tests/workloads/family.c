// family: five tasks that each call Work, which makes one lseek call, a different power of two of
// times. So a total tells which of them were measured, and that none was measured twice.
//   1  the process               2  a thread that it starts after the gate
//   4  a child from after the gate
//   8  a child from before it    16 that child's child, also from before
// flags: -pthread
#include <pthread.h>
#include <sys/wait.h>

#include "tests/workloads/workload.h"

__attribute__((noinline)) long Work(long number) { return lseek(100, number, SEEK_SET) + 1; }

static void* WorkTimes(void* times) {
  for (long i = 0; i < (long)times; ++i) Work((long)times);
  return NULL;
}

static void AwaitClose(int fd) {
  char byte;
  Require(read(fd, &byte, 1) == 0, "read");
}

static void AwaitChildren(void) {
  while (wait(NULL) > 0) {
  }
}

int main(void) {
  int born[2], go[2];
  Require(pipe(born) == 0 && pipe(go) == 0, "pipe");
  if (fork() == 0) {
    const long times = fork() == 0 ? 16 : 8;
    close(go[1]);
    close(born[1]);
    AwaitClose(go[0]);
    AwaitChildren();
    WorkTimes((void*)times);
    _exit(0);
  }
  close(born[1]);
  AwaitClose(born[0]);
  WaitAtGate();

  // One at a time, since some kernels miss a probe's hits while other tasks come and go.
  WorkTimes((void*)1);
  pthread_t thread;
  Require(pthread_create(&thread, NULL, WorkTimes, (void*)2) == 0, "pthread_create");
  pthread_join(thread, NULL);
  close(go[1]);
  AwaitChildren();
  if (fork() == 0) {
    WorkTimes((void*)4);
    _exit(0);
  }
  AwaitChildren();
  return 0;
}
