// The fold over the rows of a usage source: totals by process, by thread and by workload.
#pragma once

#include <map>
#include <string>

#include "lib/analysis/fold_limits.h"
#include "lib/stream/segment.h"

namespace tracerd::inline analysis {

struct ThreadUsage {
  std::string comm;
  uint64_t cpu_ns = 0;
  uint64_t runqueue_ns = 0;
};

struct ProcessUsage : ThreadUsage {
  // These three are as of the last reading.
  v1::TaskLabels labels;
  uint64_t thread_count = 0;
  uint64_t resident_bytes = 0;
  // Those that ran.
  std::map<uint32_t, ThreadUsage> threads;
};

// A cgroup's own accounts.
struct WorkloadUsage {
  uint64_t cpu_ns = 0;
  uint64_t throttled_ns = 0;
  bool has_pressure = false;
  uint64_t cpu_stall_ns = 0;
  uint64_t memory_stall_ns = 0;
  uint64_t io_stall_ns = 0;
};

// "NAMESPACE/POD/CONTAINER", the container, or else the unit. Empty if there is none of those.
std::string WorkloadName(const v1::TaskLabels& labels);

// For one host.
struct UsageFold {
  // Skips rows of other types.
  void Add(const Rows& rows);

  // The time that the readings cover, and that of the last one.
  uint64_t elapsed_ns = 0;
  uint64_t time_ns = 0;
  // Tasks for which there is no room are added up under the id 0.
  std::map<uint32_t, ProcessUsage> processes;
  // By WorkloadName.
  std::map<std::string, WorkloadUsage> workloads;
  FoldRoom room{kTaskLimit};
};

}  // namespace tracerd::inline analysis
