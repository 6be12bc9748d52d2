// What `tracerctl doctor` says of perf events and sampling.
#include "daemon/kernel/perf/perf_ring.h"
#include "daemon/policy/permissions.h"
#include "daemon/source/catalog.h"
#include "lib/base/units.h"

namespace tracerd::sources::samples {
namespace {

Status TrySampling(uint32_t type, uint64_t config) {
  perf_event_attr attr = MakePerfAttr(type, config);
  attr.disabled = attr.freq = true;
  attr.sample_freq = 1;
  return OpenPerfEvent(attr, {.tid = 0}, "a sampling event").status();
}

v1::Finding CheckEvent(const Caller& caller) {
  if (const Status status = TrySampling(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK);
      !status.ok()) {
    return MakeFinding("sampling", v1::Finding::UNAVAILABLE, MessageOf(status),
                       "run tracerd as root, outside any seccomp filter on perf_event_open");
  }
  const bool has_cycles = TrySampling(PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES).ok();
  const std::string_view event = !has_cycles ? "cpu-clock (no PMU can sample cycles)"
                                 : PermissionsOf(caller).count_kernel
                                     ? "cycles"
                                     : "cpu-clock, or on cycles:u with -e";
  const std::string detail = fmt::format(
      "on {}, up to {} Hz, with {}", event, FormatCount(MaxSampleRate()),
      PermissionsOf(caller).see_kernel_addresses ? "kernel frames" : "the kernel as one frame");
  constexpr uint64_t kUsualFrequency = 1000;
  if (MaxSampleRate() >= kUsualFrequency)
    return MakeFinding("sampling", v1::Finding::WORKS, detail);
  return MakeFinding("sampling", v1::Finding::WARNING, detail,
                     "raise kernel.perf_event_max_sample_rate");
}

v1::Finding CheckBuffers() {
  // The usual limit on locked memory is 8 MiB, and a profile's rings are larger.
  const Status status = PerfRing::Create(std::max(sched_getcpu(), 0), 16 * kMiB, 0).status();
  if (!status.ok()) {
    return MakeFinding("perf buffers", v1::Finding::WARNING,
                       fmt::format("they will be smaller than usual: {}", MessageOf(status)),
                       "give the daemon CAP_IPC_LOCK, or raise its LimitMEMLOCK");
  }
  if (KernelCountsLostSamples()) {
    return MakeFinding("perf buffers", v1::Finding::WORKS, "full size, and every loss is counted");
  }
  return MakeFinding("perf buffers", v1::Finding::WARNING,
                     "a loss just before a session's end is reported without its size",
                     "use Linux 6.0 or later, or 5.10.223 or later");
}

std::vector<v1::Finding> Check(const Caller& caller) {
  std::vector<v1::Finding> findings = {CheckEvent(caller)};
  if (findings.front().state() != v1::Finding::UNAVAILABLE) findings.push_back(CheckBuffers());
  return findings;
}

const Registered<DoctorCheck> kSamplingCheck({.order = 25, .run = Check});

}  // namespace
}  // namespace tracerd::sources::samples
