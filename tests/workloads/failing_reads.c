// To be preloaded. While the file that FAILING_READS names exists, each readv of a trace buffer
// fails, with ENOMEM, EBUSY and ENODEV in turn, and prints "a read failed" and the number.
// flags: -shared -fPIC
#include <errno.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "tests/workloads/workload.h"

static int IsTraceBuffer(int fd) {
  char link[64], path[256] = "";
  snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
  return readlink(link, path, sizeof(path) - 1) > 0 && strstr(path, "trace_pipe_raw") != NULL;
}

ssize_t readv(int fd, const struct iovec* buffers, int count) {
  static const int kErrors[] = {ENOMEM, EBUSY, ENODEV};
  static int failures;
  if (access(getenv("FAILING_READS"), F_OK) != 0 || !IsTraceBuffer(fd)) {
    return syscall(SYS_readv, fd, buffers, count);
  }
  const int error = kErrors[failures++ % 3];
  fprintf(stderr, "a read failed %d\n", failures);
  errno = error;
  return -1;
}
