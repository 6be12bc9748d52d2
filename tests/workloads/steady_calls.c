// steady_calls: until stdin ends, calls `step` and lseek about 500 times a second, using little
// CPU. It fails if `step` ever gives a wrong result.
#include <fcntl.h>
#include <poll.h>

#include "tests/workloads/workload.h"

static inline uint64_t Mixed(uint64_t state) {
  for (int i = 0; i < 20000; ++i) {
    state = state * 6364136223846793005u + 1;
    __asm__ volatile("" : "+r"(state));
  }
  return state;
}

__attribute__((noinline)) uint64_t step(uint64_t state) { return Mixed(state); }

int main(void) {
  const int null = open("/dev/null", O_RDONLY);
  puts("ready");
  fflush(stdout);
  struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
  for (uint64_t state = 1; poll(&input, 1, 2) == 0;) {
    const uint64_t next = step(state);
    Require(next == Mixed(state), "step");
    state = next;
    lseek(null, 0, SEEK_SET);
  }
  return 0;
}
