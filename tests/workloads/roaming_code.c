// roaming_code N: maps and unmaps an executable page at N different addresses, as a JIT might.
#include <sys/mman.h>

#include "tests/workloads/workload.h"

int main(int argc, char** argv) {
  const long mappings = NumberArgument(argc, argv, 1, 1000);
  const size_t page = (size_t)getpagesize();
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
  const size_t length = 2 * page * (size_t)mappings;
  char* const free_range = mmap(NULL, length, PROT_NONE, flags, -1, 0);
  Require(free_range != MAP_FAILED && munmap(free_range, length) == 0, "mmap");
  WaitAtGate();
  for (long i = 0; i < mappings; ++i) {
    void* code = mmap(free_range + 2 * page * (size_t)i, page, PROT_READ | PROT_EXEC, flags, -1, 0);
    Require(code != MAP_FAILED && munmap(code, page) == 0, "mmap");
    // Lost records would make the daemon read the mappings again, and so hide what it keeps.
    if (i % 64 == 0) usleep(1000);
  }
  return 0;
}
