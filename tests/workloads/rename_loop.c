// rename_loop N: gives itself N distinct names, and makes one lseek call under each.
#include <sys/prctl.h>

#include "tests/workloads/workload.h"

int main(int argc, char** argv) {
  const long names = NumberArgument(argc, argv, 1, 1000);
  WaitAtGate();
  for (long i = 0; i < names; ++i) {
    char name[32];
    snprintf(name, sizeof(name), "n%ld", i);
    prctl(PR_SET_NAME, name);
    lseek(-1, i, SEEK_SET);
  }
  WaitAtGate();
  return 0;
}
