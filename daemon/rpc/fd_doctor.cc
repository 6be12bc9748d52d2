#include "daemon/rpc/fd_doctor.h"

#include "daemon/host/cpus.h"
#include "daemon/kernel/perf/event_filter.h"
#include "daemon/kernel/perf/perf_open.h"
#include "daemon/source/catalog.h"

namespace tracerd::inline rpc {
namespace {

// What one session takes beside its threads' events: rings, CPU-wide events and BPF objects, and
// the watch on later children.
constexpr uint64_t kFdsPerCpu = 8;
constexpr uint64_t kFdsPerSession = 400;
// `stat` counts a clock on each thread, and six hardware events where there are any. Its other
// three events need the filter. Probes take two for each thread while they are moved.
constexpr uint64_t kHardwareCounters = 6;
constexpr uint64_t kFilteredCounters = 3;
constexpr uint64_t kProbeFdsPerThread = 2;
// Without the filter: off-CPU samples, their switches, and the records of tasks and mappings.
constexpr uint64_t kSamplingFdsPerThreadAndCpu = 3;
constexpr uint64_t kUsualThreads = 2000;

bool HasHardwareCounters() {
  perf_event_attr attr = MakePerfAttr(PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES);
  attr.disabled = attr.exclude_kernel = true;
  return OpenPerfEvent(attr, {.tid = 0}, "cycles").ok();
}

}  // namespace

v1::Finding CheckFdLimit(const Caller& caller, const Quotas& quotas) {
  const uint64_t fds = quotas.Available(caller, Resource::kFds);
  const uint64_t cpus = PresentCpus().size();
  const Status filter = EventFilter::Check();
  const uint64_t counters = 1 + (HasHardwareCounters() ? kHardwareCounters : 0);
  const uint64_t per_thread =
      filter.ok() ? std::max(counters, kProbeFdsPerThread)
                  : std::max(counters + kFilteredCounters, kSamplingFdsPerThreadAndCpu * cpus);
  const uint64_t threads = (fds - std::min(fds, kFdsPerSession + kFdsPerCpu * cpus)) / per_thread;
  std::string detail = fmt::format("you have {} left: enough to attach to {} threads",
                                   FormatCount(fds), FormatCount(threads));
  detail += filter.ok() ? " with any verb, and to sample any number"
                        : fmt::format(" on {} CPUs, since {}", cpus, MessageOf(filter));
  if (threads >= kUsualThreads) return MakeFinding("fd limit", v1::Finding::WORKS, detail);
  return MakeFinding("fd limit", v1::Finding::WARNING, detail,
                     filter.ok()
                         ? "raise the limits on fds in the config, or the daemon's LimitNOFILE"
                         : "use a kernel with BTF, and give the daemon CAP_BPF");
}

}  // namespace tracerd::inline rpc
