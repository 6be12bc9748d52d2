// last_load [CPU_MS]: random loads from a table, in a loop whose body ends with the load, so that
// the instruction after it is a jump target. It prints "range START+LENGTH" first.
#include <string.h>

#include "tests/workloads/workload.h"

enum { kIndexBits = 24, kLoadsPerRound = 1 << 16 };

static uint64_t load_round(const uint64_t* table, uint64_t random) {
  const uint64_t multiplier = UINT64_C(6364136223846793005);
  uint64_t left = kLoadsPerRound, index, word;
  __asm__ volatile(
#if defined(__x86_64__)
      "jmp 2f\n"
      "1: imul %[multiplier], %[random]\n"
      "mov %[random], %[index]\n"
      "shr %[shift], %[index]\n"
      "mov (%[table], %[index], 8), %[word]\n"
      "2: dec %[left]\n"
      "jnz 1b\n"
#else
      "b 2f\n"
      "1: mul %[random], %[random], %[multiplier]\n"
      "lsr %[index], %[random], %[shift]\n"
      "ldr %[word], [%[table], %[index], lsl #3]\n"
      "2: subs %[left], %[left], #1\n"
      "b.ne 1b\n"
#endif
      : [random] "+&r"(random), [left] "+&r"(left), [index] "=&r"(index), [word] "=&r"(word)
      : [table] "r"(table), [multiplier] "r"(multiplier), [shift] "i"(64 - kIndexBits)
      : "cc", "memory");
  return random;
}

int main(int argc, char** argv) {
  const size_t length = sizeof(uint64_t) << kIndexBits;
  uint64_t* table = malloc(length);
  Require(table != NULL, "malloc");
  memset(table, 1, length);
  printf("range %p+%zu\n", (void*)table, length);
  fflush(stdout);
  const int64_t end_ns =
      ClockNs(CLOCK_THREAD_CPUTIME_ID) + NumberArgument(argc, argv, 1, 1000) * 1000000;
  for (uint64_t random = 1; ClockNs(CLOCK_THREAD_CPUTIME_ID) < end_ns;) {
    random = load_round(table, random);
  }
  free(table);
  return 0;
}
