#include "daemon/history/host_session.h"

#include "lib/base/units.h"

namespace tracerd::inline history {
namespace {

constexpr uint32_t kDefaultFrequency = 19;
constexpr uint64_t kDefaultKeepNs = uint64_t{7} * 86400 * kSecond;
// In memory it need only outlast a slow disk. A smaller one has smaller segments, and naming the
// same frames for each costs CPU time.
constexpr uint64_t kMemoryBytes = 8 * kMiB;

}  // namespace

v1::SessionSpec HostSession(const config::HostHistory& config) {
  v1::SessionSpec spec;
  spec.set_name(kHostSessionName);
  *spec.mutable_target() = config.target();
  if (config.target().ByteSizeLong() == 0) spec.mutable_target()->set_all(true);
  spec.set_keep_bytes(kMemoryBytes);
  spec.set_publish_profile(config.publish_profile());
  spec.mutable_history()->set_enabled(true);
  spec.mutable_history()->set_keep_ns(config.keep_ns());
  spec.mutable_history()->set_disk_bytes(config.disk_bytes());

  v1::SamplesSpec& samples = *spec.add_sources()->mutable_samples();
  // Cycles would hold one of the PMU's few counters for ever.
  samples.set_event("cpu-clock");
  samples.set_frequency(config.frequency() != 0 ? config.frequency() : kDefaultFrequency);
  v1::UsageSpec& usage = *spec.add_sources()->mutable_usage();
  usage.set_interval_ns(kSyncPeriodNs);
  usage.set_no_threads(true);
  spec.add_sources()->mutable_watch()->set_view("exec");
  v1::WatchSpec& kills = *spec.add_sources()->mutable_watch();
  kills.set_view("signal");
  kills.add_events("oom_kill");
  return spec;
}

DiskLimits DiskLimitsOf(const v1::HistorySpec& spec) {
  return {.keep_ns = spec.keep_ns() != 0 ? spec.keep_ns() : kDefaultKeepNs,
          .disk_bytes = spec.disk_bytes() != 0 ? spec.disk_bytes() : kGiB};
}

}  // namespace tracerd::inline history
