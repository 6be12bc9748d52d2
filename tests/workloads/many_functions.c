// many_functions THREADS: has 1,024 functions to probe, from f00000 to f33333 in base 4, and that
// many more threads. None of them does anything.
// flags: -O0
#include <pthread.h>

#include "tests/workloads/workload.h"

// clang-format off
#define F1(name) void name(void) {}
#define F4(name) F1(name##0) F1(name##1) F1(name##2) F1(name##3)
#define F16(name) F4(name##0) F4(name##1) F4(name##2) F4(name##3)
#define F64(name) F16(name##0) F16(name##1) F16(name##2) F16(name##3)
#define F256(name) F64(name##0) F64(name##1) F64(name##2) F64(name##3)
F256(f0) F256(f1) F256(f2) F256(f3)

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
  return 0;
}
