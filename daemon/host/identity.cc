#include "daemon/host/identity.h"

#include <sys/utsname.h>
#include <unistd.h>

#include <cstring>

#include "daemon/host/cpus.h"
#include "lib/base/text.h"
#include "tracerd/version.h"

namespace tracerd::inline host {

v1::Host DescribeHost() {
  utsname system{};
  uname(&system);
  v1::Host host;
  host.set_name(Printable(system.nodename));
  host.set_kernel(Printable(system.release));
  host.set_architecture(system.machine);
  host.set_cpus(OnlineCpus().size());
  host.set_page_size(getpagesize());
  host.set_daemon_version(kVersion);
  return host;
}

bool KernelIsBefore(const char* release) {
  utsname system{};
  return uname(&system) == 0 && strverscmp(system.release, release) < 0;
}

}  // namespace tracerd::inline host
