// What `doctor` says about the capabilities, namespaces and mounts that the daemon was not given.
#include <linux/capability.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cstdint>
#include <string>
#include <vector>

#include "daemon/host/cgroups.h"
#include "daemon/host/container.h"
#include "daemon/host/identity.h"
#include "daemon/host/proc.h"
#include "daemon/host/settings.h"
#include "daemon/source/catalog.h"

namespace tracerd::inline service {
namespace {

using Findings = std::vector<v1::Finding>;

struct Capability {
  int number;
  const char* name;
  const char* use;
};

constexpr Capability kCapabilities[] = {
    {CAP_SYS_ADMIN, "SYS_ADMIN", "use perf events, BPF and tracefs"},
    {CAP_SYS_PTRACE, "SYS_PTRACE", "look into other users' processes"},
    {CAP_DAC_READ_SEARCH, "DAC_READ_SEARCH", "read other users' programs"},
    {CAP_SYSLOG, "SYSLOG", "name the kernel's functions"},
    {CAP_IPC_LOCK, "IPC_LOCK", "have large buffers"},
    {CAP_SETUID, "SETUID", "act with a caller's rights"},
    {CAP_SETGID, "SETGID", "act with a caller's groups"},
    {CAP_KILL, "KILL", "end a symbol helper that hangs"}};
constexpr Capability kForLockedMemory = {CAP_SYS_RESOURCE, "SYS_RESOURCE",
                                         "lift the limit on locked memory, which BPF maps fill"};

bool LockedMemoryLimitsBpf() {
  rlimit limit{};
  return KernelIsBefore("5.11") && getrlimit(RLIMIT_MEMLOCK, &limit) == 0 &&
         limit.rlim_max != RLIM_INFINITY;
}

bool Holds(int capability) {
  const uint64_t held = ReadTaskStatus(getpid()).value_or(TaskStatus()).permitted_capabilities;
  return (held >> capability & 1) != 0;
}

void CheckCapabilities(Findings& findings) {
  const auto check = [&](const Capability& capability) {
    if (Holds(capability.number)) return;
    findings.push_back(MakeFinding(
        fmt::format("CAP_{}", capability.name), v1::Finding::UNAVAILABLE,
        fmt::format("the daemon needs it to {}", capability.use),
        fmt::format("run it as root; in a container, add the capability {}", capability.name)));
  };
  for (const Capability& capability : kCapabilities) check(capability);
  if (LockedMemoryLimitsBpf()) check(kForLockedMemory);
}

void CheckContainer(Findings& findings) {
  const auto warn = [&](std::string_view name, std::string_view detail, std::string_view cure) {
    findings.push_back(MakeFinding(name, v1::Finding::WARNING, detail, cure));
  };
  if (!InFirstPidNamespace()) {
    warn("host's processes", "the daemon sees only those of its own pid namespace",
         "give its container hostPID: true, or --pid=host");
  } else if (Holds(CAP_SYS_PTRACE) && access(kHostRoot, F_OK) != 0) {
    warn("host's processes", "a security module keeps the daemon from looking into them",
         "run its container unconfined by AppArmor and SELinux");
  }
  if (!InContainerOfHostPids()) return;
  if (!IsSameFile("/proc/1/ns/cgroup", "/proc/self/ns/cgroup")) {
    warn("host's cgroups", "the daemon could not join their namespace, so labels can be missing",
         "allow it CAP_SYS_ADMIN and setns, or give its container --cgroupns=host");
  }
  if (GetSettings().containers_root == "/") {
    warn("container names", "they are sought among the files of the daemon's own container",
         fmt::format("set containers_root = \"{}\" in the config", kHostRoot));
  }
  const auto check_mount = [&](const std::string& path, std::string_view loss) {
    if (IsSameFile(path, kHostRoot + path)) return;
    warn(path, fmt::format("it is not the host's, so {}", loss),
         fmt::format("mount the host's {} there; if it is mounted, restart the container", path));
  };
  check_mount("/etc/passwd", "users can have wrong names or none");
  check_mount("/etc/group", "groups in [access] can be unknown");
  check_mount(GetSettings().runtime_directory, "a crash can leave kernel settings changed");
}

Findings CheckPrivileges(const Caller& /*caller*/) {
  Findings findings;
  CheckCapabilities(findings);
  CheckContainer(findings);
  const bool sees_host = InFirstPidNamespace() && access(kHostRoot, F_OK) == 0;
  if (const Status cgroups = CgroupMount().status(); sees_host && !cgroups.ok()) {
    findings.push_back(MakeFinding("units and containers", v1::Finding::UNAVAILABLE,
                                   MessageOf(cgroups),
                                   "boot with systemd.unified_cgroup_hierarchy=1"));
  }
  return findings;
}

const Registered<DoctorCheck> kCheck({.order = 5, .run = CheckPrivileges});

}  // namespace
}  // namespace tracerd::inline service
