// What `tracerctl doctor` says about managed runtimes.
#include <linux/capability.h>

#include "daemon/host/proc.h"
#include "daemon/source/catalog.h"
#include "daemon/stacks/runtimes/runtime.h"
#include "lib/base/text.h"

namespace tracerd::inline stacks {
namespace {

constexpr std::string_view kName = "runtimes";

bool HasCapability(int capability) {
  const uint64_t held = ReadTaskStatus(getpid()).value_or(TaskStatus()).permitted_capabilities;
  return (held >> capability & 1) != 0;
}

v1::Finding CheckRuntimes() {
  std::vector<std::string_view> supported;
  for (const RuntimeKind& kind : Registered<RuntimeKind>::All()) {
    supported.push_back(kind.versions.empty() ? kind.name : kind.versions);
  }
  std::ranges::sort(supported);
  const std::string list = fmt::format("{}", fmt::join(supported, "; "));
  if (Trim(ReadFile("/proc/sys/kernel/yama/ptrace_scope").value_or("")) == "3") {
    return MakeFinding(kName, v1::Finding::UNAVAILABLE,
                       "Yama lets nobody read a process's memory, which holds the names of " + list,
                       "boot with kernel.yama.ptrace_scope below 3");
  }
  if (!HasCapability(CAP_SYS_PTRACE) ||
      !(HasCapability(CAP_DAC_READ_SEARCH) || HasCapability(CAP_DAC_OVERRIDE))) {
    return MakeFinding(kName, v1::Finding::UNAVAILABLE,
                       "the daemon cannot read others' memory, which holds the names of " + list,
                       "let it keep CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH");
  }
  return MakeFinding(kName, v1::Finding::WORKS, "names the functions of " + list);
}

const Registered<DoctorCheck> kRuntimesCheck({.order = 61, .run = [](const Caller& /*caller*/) {
                                                return std::vector{CheckRuntimes()};
                                              }});

}  // namespace
}  // namespace tracerd::inline stacks
