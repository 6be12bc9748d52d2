// counted_loop N: runs N instructions, 90% of them in loop_heavy and the rest in loop_light, and
// a few thousand more to start and exit.
// flags: -static
#include "tests/workloads/workload.h"

// Each turn is two instructions, whatever the compiler.
__attribute__((always_inline)) static inline void RunInstructions(long count) {
  long turns = count / 2;
#if defined(__x86_64__)
  __asm__ volatile("1: dec %0; jnz 1b" : "+r"(turns) : : "cc");
#else
  __asm__ volatile("1: subs %0, %0, 1; b.ne 1b" : "+r"(turns) : : "cc");
#endif
}

__attribute__((noinline)) void loop_heavy(long total) { RunInstructions(total / 10 * 9); }
__attribute__((noinline)) void loop_light(long total) { RunInstructions(total / 10); }

int main(int argc, char** argv) {
  const long total = NumberArgument(argc, argv, 1, 100000000);
  Require(total >= 20, "at least 20 instructions");
  loop_heavy(total);
  loop_light(total);
  return 0;
}
