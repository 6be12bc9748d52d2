#include "daemon/kernel/perf/perf_open.h"

#include <sys/syscall.h>
#include <unistd.h>

#include "daemon/host/kernel_files.h"
#include "lib/base/open_files.h"
#include "lib/base/text.h"

namespace tracerd::inline perf {
namespace {

std::optional<int64_t> ReadSysctl(std::string_view name) {
  return ReadNumber<int64_t>(fmt::format("/proc/sys/kernel/{}", name));
}

std::string Explain(int error, const perf_event_attr& attr, PerfPlace place) {
  switch (error) {
    case EACCES:
    case EPERM:
      return fmt::format(
          "the daemon lacks the right; run tracerd as root or with CAP_SYS_ADMIN "
          "(kernel.perf_event_paranoid is {})",
          ReadSysctl("perf_event_paranoid").value_or(2));
    case ENOENT:
      if (place.cgroup >= 0 && attr.type == PERF_TYPE_SOFTWARE) {
        return "the cgroup lacks the perf_event controller; unmount that from cgroup v1, or enable "
               "any controller in the root's cgroup.subtree_control";
      }
      return "this host has no such event; see `tracerctl list counters`";
    case ENODEV:
      return place.cpu >= 0 ? fmt::format("CPU {} is offline or lacks the feature", place.cpu)
                            : "the CPU lacks the feature";
    case EOPNOTSUPP:
      return attr.precise_ip != 0      ? "its PMU lacks that precision; drop the `p` modifier"
             : attr.sample_period != 0 ? "its PMU cannot sample it; try cpu-clock"
                                       : "its PMU lacks a feature that was asked for";
    case EINVAL:
      return attr.freq && attr.sample_freq > MaxSampleRate()
                 ? fmt::format("kernel.perf_event_max_sample_rate allows {} Hz", MaxSampleRate())
                 : "the kernel refuses its attributes, or its group does not fit the PMU";
    case E2BIG:
      return "this kernel is too old for its attributes, or its group is too large";
    case EBUSY:
      return "another program has the PMU to itself; try again when that has ended";
    case ENOSPC:
      return "every hardware slot for it is taken";
    case EOVERFLOW:
      return "its stack depth is over kernel.perf_event_max_stack";
    case EMFILE:
      return fmt::format("the daemon is allowed {} fds; raise its LimitNOFILE", OpenFileLimit());
    case ESRCH:
      return fmt::format("thread {} has gone", place.tid);
    case ENOSYS:
      return "perf_event_open is missing from this kernel, or barred by a seccomp filter";
    default:
      return "perf_event_open failed";
  }
}

}  // namespace

perf_event_attr MakePerfAttr(uint32_t type, uint64_t config) {
  perf_event_attr attr{};
  attr.size = sizeof(attr);
  attr.type = type;
  attr.config = config;
  return attr;
}

StatusOr<Fd> OpenPerfEvent(const perf_event_attr& attr, PerfPlace place, std::string_view name,
                           int group_leader) {
  // The kernel writes to the attributes on E2BIG, so pass a copy.
  perf_event_attr copy = attr;
  copy.size = sizeof(copy);
  const bool in_cgroup = place.cgroup >= 0;
  const long fd =
      syscall(SYS_perf_event_open, &copy, in_cgroup ? place.cgroup : place.tid, place.cpu,
              group_leader, PERF_FLAG_FD_CLOEXEC | (in_cgroup ? PERF_FLAG_PID_CGROUP : 0));
  if (fd >= 0) return Fd(static_cast<int>(fd));
  const int error = errno;
  return ErrnoError(error, "cannot open {}: {}", Printable(name), Explain(error, attr, place));
}

bool LeaderMayHaveMoved(int error, PerfPlace place, int group_leader) {
  return place.tid >= 0 && group_leader >= 0 && (error == EINVAL || error == ENODEV);
}

bool KernelCountsLostSamples() {
  // Attributes are checked before rights and resources, so only EINVAL says no.
  static const bool counts = [] {
    perf_event_attr attr = MakePerfAttr(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY);
    attr.disabled = attr.exclude_kernel = true;
    attr.read_format = PERF_FORMAT_LOST;
    return ErrnoOf(OpenPerfEvent(attr, {.tid = 0}, "dummy").status()) != EINVAL;
  }();
  return counts;
}

size_t MaxCallchainFrames() {
  return std::max<int64_t>(ReadSysctl("perf_event_max_stack").value_or(PERF_MAX_STACK_DEPTH), 1);
}

uint64_t MaxSampleRate() {
  return std::max<int64_t>(ReadSysctl("perf_event_max_sample_rate").value_or(100'000), 1);
}

}  // namespace tracerd::inline perf
