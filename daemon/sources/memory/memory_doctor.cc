#include "daemon/sources/memory/memory_doctor.h"

#include <set>

#include "daemon/host/cpus.h"
#include "daemon/host/kernel_files.h"
#include "daemon/kernel/perf/guest_fallback.h"
#include "daemon/policy/permissions.h"
#include "daemon/source/catalog.h"
#include "daemon/sources/memory/memory_plan.h"

namespace tracerd::sources::memory {
namespace {

// Opens each group on the daemon's own thread, disabled.
Status TryPlan(const MemoryPlan& plan) {
  std::vector<Fd> fds;
  for (const PerfEventRequest& event : plan.events) {
    perf_event_attr attr = event.attr;
    attr.disabled = !event.joins_group;
    if (attr.freq) attr.sample_freq = 1;
    const int cpu = event.cpus.empty() ? std::max(sched_getcpu(), 0) : event.cpus.front();
    ASSIGN_OR_RETURN(Fd fd,
                     OpenAllowingGuests(attr, {.tid = plan.is_ibs ? -1 : 0, .cpu = cpu}, event.name,
                                        event.joins_group ? fds.back().get() : -1));
    fds.push_back(std::move(fd));
  }
  return OkStatus();
}

v1::Finding CheckMethods(const Caller& caller) {
  constexpr std::string_view kName = "memory sampling";
  if (const Status timer = TryPlan(PlanTimer({})); !timer.ok()) {
    return MakeFinding(kName, v1::Finding::UNAVAILABLE, MessageOf(timer),
                       "run tracerd as root, outside any seccomp filter on perf_event_open");
  }
  StatusOr<MemoryPlan> plan = PlanPmu(caller, {});
  const Status pmu = plan.ok() ? OpenAtBestPrecision(*plan, TryPlan) : plan.status();
  const std::string_view addresses = PermissionsOf(caller).see_physical_addresses
                                         ? "with physical addresses"
                                         : "without physical addresses";
  return MakeFinding(
      kName, v1::Finding::WORKS,
      pmu.ok() ? fmt::format("by pmu, timer or faults, {}", addresses)
               : fmt::format("by timer or faults, {}; not by pmu: {}", addresses, MessageOf(pmu)));
}

v1::Finding CheckSwap(const std::string& root) {
  const std::string table = ReadValue(root + "/proc/swaps").value_or("");
  uint64_t bytes = 0;
  for (const std::string_view line : Lines(table)) {
    const std::vector<std::string_view> words = Words(line);
    if (words.size() > 2) bytes += ParseInteger<uint64_t>(words[2]).value_or(0) * kKiB;
  }
  if (bytes == 0) return MakeFinding("swap", v1::Finding::WORKS, "off");
  return MakeFinding(
      "swap", v1::Finding::WARNING,
      fmt::format("{} is on: pages can leave memory, and come back elsewhere", FormatSize(bytes)),
      "for repeatable memory measurements, swapoff -a");
}

v1::Finding CheckGovernor(const std::string& root) {
  constexpr std::string_view kName = "CPU governor";
  const std::string directory = root + "/sys/devices/system/cpu/cpufreq";
  std::set<std::string> governors;
  for (const std::string& policy : NamesIn(directory)) {
    governors.insert(
        ReadValue(fmt::format("{}/{}/scaling_governor", directory, policy)).value_or(""));
  }
  governors.erase("");
  if (governors.empty()) {
    return MakeFinding(kName, v1::Finding::WORKS, "none: this kernel does not set the CPUs' speed");
  }
  governors.erase("performance");
  if (governors.empty()) return MakeFinding(kName, v1::Finding::WORKS, "performance");
  return MakeFinding(kName, v1::Finding::WARNING,
                     fmt::format("{}: the CPUs' speed varies during a run",
                                 Printable(fmt::format("{}", fmt::join(governors, ", ")))),
                     "for repeatable measurements, cpupower frequency-set -g performance");
}

v1::Finding CheckSampleRate(const std::string& root) {
  constexpr std::string_view kName = "sample-rate limit";
  // The kernel's default, from which it steps down whenever sampling takes too long.
  constexpr uint64_t kUsualHz = 100'000;
  const uint64_t max_hz =
      ReadNumber<uint64_t>(root + "/proc/sys/kernel/perf_event_max_sample_rate").value_or(kUsualHz);
  const std::string detail = fmt::format("{} a second on each CPU", FormatCount(max_hz));
  if (max_hz >= kUsualHz / 4) return MakeFinding(kName, v1::Finding::WORKS, detail);
  return MakeFinding(kName, v1::Finding::WARNING, detail + ": short periods will be throttled",
                     fmt::format("sysctl kernel.perf_event_max_sample_rate={}", kUsualHz));
}

std::vector<v1::Finding> Check(const Caller& caller) {
  std::vector<v1::Finding> findings = CheckMemoryDisturbances();
  findings.insert(findings.begin(), CheckMethods(caller));
  return findings;
}

const Registered<DoctorCheck> kMemoryCheck({.order = 70, .run = Check});

}  // namespace

std::vector<v1::Finding> CheckMemoryDisturbances(const std::string& root) {
  return {CheckSwap(root), CheckGovernor(root), CheckSampleRate(root)};
}

}  // namespace tracerd::sources::memory
