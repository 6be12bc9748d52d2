// fault_threads [IDLE_THREADS]: each byte on stdin is a step, which it answers with "done N".
//   t  four threads that exist from the start touch 1,000 new pages each
//   n  four new threads and a child do the same, and end
//   m  the first thread touches 1,000 new pages
//   c  starts threads that come and go, without end
// flags: -D_GNU_SOURCE
#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "tests/workloads/workload.h"

enum { kThreads = 4, kPages = 1000 };
static pthread_barrier_t barrier;

static void* Touch(void* unused) {
  const long page_size = sysconf(_SC_PAGESIZE);
  const long size = kPages * page_size;
  char* memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  Require(memory != MAP_FAILED, "mmap");
  madvise(memory, size, MADV_NOHUGEPAGE);
  for (long at = 0; at < size; at += page_size) ((volatile char*)memory)[at] = 1;
  munmap(memory, size);
  return unused;
}

static void* TouchOnEachStep(void* unused) {
  while (1) {
    pthread_barrier_wait(&barrier);
    Touch(NULL);
    pthread_barrier_wait(&barrier);
  }
  return unused;
}

static void* Idle(void* unused) {
  pause();
  return unused;
}

static void* Nap(void* unused) {
  usleep(200);
  return unused;
}

static pthread_t Start(void* (*function)(void*)) {
  pthread_t thread;
  Require(pthread_create(&thread, NULL, function, NULL) == 0, "pthread_create");
  return thread;
}

static void* Churn(void* unused) {
  while (1) pthread_join(Start(Nap), NULL);
  return unused;
}

static void TouchInNewTasks(void) {
  if (fork() == 0) _exit(Touch(NULL) != NULL);
  wait(NULL);
  pthread_t threads[kThreads];
  for (int i = 0; i < kThreads; ++i) threads[i] = Start(Touch);
  for (int i = 0; i < kThreads; ++i) pthread_join(threads[i], NULL);
}

int main(int argc, char** argv) {
  setlinebuf(stdout);
  // Until Touch's madvise, its pages can share a huge page with the stack of a new thread.
  Require(prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0) == 0, "prctl");
  pthread_barrier_init(&barrier, NULL, kThreads + 1);
  for (int i = 0; i < kThreads; ++i) {
    // A name that every output format has to quote.
    pthread_setname_np(Start(TouchOnEachStep), "a,\"b\"\n) S 1");
  }
  for (long i = NumberArgument(argc, argv, 1, 0); i > 0; --i) Start(Idle);
  puts("ready");
  char step;
  for (int steps = 1; read(STDIN_FILENO, &step, 1) == 1; ++steps) {
    for (int i = 0; i < 2 && step == 't'; ++i) pthread_barrier_wait(&barrier);
    if (step == 'n') TouchInNewTasks();
    if (step == 'm') Touch(NULL);
    if (step == 'c') Start(Churn);
    printf("done %d\n", steps);
  }
  return 0;
}
