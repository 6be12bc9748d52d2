// many_functions THREADS [busy]: has 1,024 functions to probe, from f00000 to f33333 in base 4, and
// that many more threads, which sleep. With a second argument it goes on from its gate to call the
// functions and lseek without end.
// flags: -O0
#include <pthread.h>

#include "tests/workloads/workload.h"

// clang-format off
#define F4(name) F1(name##0) F1(name##1) F1(name##2) F1(name##3)
#define F16(name) F4(name##0) F4(name##1) F4(name##2) F4(name##3)
#define F64(name) F16(name##0) F16(name##1) F16(name##2) F16(name##3)
#define F256(name) F64(name##0) F64(name##1) F64(name##2) F64(name##3)
#define F1(name) void name(void) {}
F256(f0) F256(f1) F256(f2) F256(f3)
#undef F1

static void CallAll(void) {
#define F1(name) name(); lseek(STDIN_FILENO, 0, SEEK_CUR);
  F256(f0) F256(f1)
}

static void* Sleep(void* unused) {
  pause();
  return unused;
}
// clang-format on

int main(int argc, char** argv) {
  pthread_t thread;
  for (long left = NumberArgument(argc, argv, 1, 0); left > 0; --left) {
    Require(pthread_create(&thread, NULL, Sleep, NULL) == 0, "pthread_create");
  }
  WaitAtGate();
  if (argc <= 2) return 0;
  for (;;) CallAll();
}
