// Every second call throws through a C function, and main catches it.
#include <sys/sdt.h>

#include <stdexcept>

#include "tests/workloads/workload.h"

namespace shop {
volatile int sink;

__attribute__((noinline)) int Checkout(int item) {
  DTRACE_PROBE1(shop, checkout, item);
  if (item % 2 == 1) throw std::runtime_error("odd");
  return sink;
}
}  // namespace shop

extern "C" __attribute__((noinline)) int pass_through(int item) { return shop::Checkout(item) + 1; }

int main() {
  WaitAtGate();
  int caught = 0;
  for (int item = 0; item < 10; ++item) {
    try {
      shop::sink = pass_through(item);
    } catch (const std::runtime_error&) {
      ++caught;
    }
  }
  printf("caught %d\n", caught);
  return caught != 5;
}
