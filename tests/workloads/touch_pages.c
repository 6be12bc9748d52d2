// touch_pages N: faults in N pages, the first half by stores and the rest inside read(2). It prints
// "START LENGTH" of the mapping, and sleeps once, so that there is a context switch to count.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "tests/workloads/workload.h"

static long Sleeps(void) {
  struct rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_nvcsw;
}

int main(int argc, char** argv) {
  const long pages = NumberArgument(argc, argv, 1, 50000);
  const long page_size = sysconf(_SC_PAGESIZE);
  const long length = pages * page_size;
  char* memory = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  Require(memory != MAP_FAILED, "mmap");
  madvise(memory, length, MADV_NOHUGEPAGE);
  const int zero = open("/dev/zero", O_RDONLY);
  WaitAtGate();
  for (long i = 0; i < pages / 2; ++i) ((volatile char*)memory)[i * page_size] = 1;
  for (long i = pages / 2; i < pages; ++i) {
    Require(read(zero, memory + i * page_size, 1) == 1, "read");
  }
  // If the machine is held up, a sleep can be over before the task has left its CPU.
  for (const long before = Sleeps(); Sleeps() == before;) usleep(1000);
  printf("%p %ld\n", (void*)memory, length);
  return 0;
}
