#include "daemon/host/container.h"

#include <sched.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/host/proc.h"
#include "lib/base/fd.h"

namespace tracerd::inline host {
namespace {

void JoinNamespaceOfInit(const std::string& kind) {
  const std::string path = "/proc/1/ns/" + kind;
  if (IsSameFile(path, "/proc/self/ns/" + kind)) return;
  if (const StatusOr<Fd> space = Open(path); space.ok()) setns(space->get(), 0);
}

}  // namespace

bool IsSameFile(const std::string& one, const std::string& other) {
  struct stat first{}, second{};
  return stat(one.c_str(), &first) == 0 && stat(other.c_str(), &second) == 0 &&
         first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

bool InContainerOfHostPids() {
  // JoinHostNamespaces settles it, before any thread can have taken on a caller's rights.
  static const bool answer =
      InFirstPidNamespace() && access(kHostRoot, F_OK) == 0 && !IsSameFile("/", kHostRoot);
  return answer;
}

void JoinHostNamespaces() {
  if (!InContainerOfHostPids()) return;
  JoinNamespaceOfInit("cgroup");
  JoinNamespaceOfInit("uts");
}

}  // namespace tracerd::inline host
