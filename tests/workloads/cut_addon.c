// A library that spins for 0.3 s of CPU time as it is loaded, in a frame that cannot be unwound.
// flags: -shared -fPIC
#include <time.h>

__attribute__((constructor)) void spin_without_caller(void) {
  void* volatile* record = __builtin_frame_address(0);
  void* const saved[] = {record[0], record[1]};
  record[0] = record[1] = (void*)8;
  for (const clock_t start = clock(); clock() - start < CLOCKS_PER_SEC * 3 / 10;) {
  }
  record[0] = saved[0];
  record[1] = saved[1];
}
