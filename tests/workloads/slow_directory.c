// A name service, to be copied to libnss_slow.so.2. It knows nobody, and says so only once it can
// lock the file that SLOW_DIRECTORY_LOCK names. It prints "asked the directory" if it has to wait.
// flags: -shared -fPIC
#include <fcntl.h>
#include <nss.h>
#include <sys/file.h>

#include "tests/workloads/workload.h"

static enum nss_status Answer(void) {
  const int lock = open(getenv("SLOW_DIRECTORY_LOCK"), O_RDONLY | O_CLOEXEC);
  if (flock(lock, LOCK_SH | LOCK_NB) != 0) {
    fputs("asked the directory\n", stderr);
    flock(lock, LOCK_SH);
  }
  close(lock);
  return NSS_STATUS_NOTFOUND;
}

enum nss_status _nss_slow_getpwuid_r(void) { return Answer(); }
enum nss_status _nss_slow_getpwnam_r(void) { return Answer(); }
enum nss_status _nss_slow_getgrnam_r(void) { return Answer(); }
