// The events of a counters source, arranged into the groups that the kernel will be given.
#pragma once

#include <span>
#include <vector>

#include "daemon/kernel/pmu/event_spec.h"
#include "lib/analysis/counter_fold.h"

namespace tracerd::sources::counters {

// One perf event group. A group cannot span PMUs, so on a hybrid CPU a user's group becomes one
// lane for each kind of core.
struct CounterLane {
  struct Member {
    // An index into the plan's events.
    size_t event = 0;
    perf_event_attr attr{};
    // The kernel has accepted `attr` at least once. Until then, `attr` may be adjusted to suit the
    // PMU.
    bool accepted = false;
    // Why the kernel refused the event; empty if it has not.
    std::string refusal;
  };

  std::vector<Member> members;
  std::string pmu;
  std::vector<uint32_t> cpus;
  bool host_wide = false;
  // A BPF program counts it, so no thread has it open.
  bool is_filtered = false;

  // -1 stands for wherever a task runs.
  bool RunsOn(int cpu) const;
  // Whether the lane needs hardware counters, and so may be multiplexed.
  bool IsHardware() const;
};

struct CounterPlan {
  std::vector<PerfEvent> events;
  std::vector<CounterLane> lanes;

  static CounterPlan Make(std::vector<EventGroup> groups);

  // Why the event is counted nowhere; empty if it is counted.
  std::string Unsupported(size_t event) const;
};

// What the kernel gives for one event.
struct KernelCount {
  uint64_t raw = 0;
  uint64_t enabled_ns = 0;
  uint64_t running_ns = 0;
};

// Combines one event's counts from the lanes of a hybrid CPU. Each lane runs only while the task is
// on its kind of core, so scaling the lanes separately would count the other time twice.
KernelCount JoinCoreKinds(std::span<const KernelCount> lanes);

// The reading of an event that follows a task on one CPU only. `present_ns` is how long the task
// was on that CPU: scaling up to the time that it spent on others would invent events.
CounterReading ScaleOnOneCpu(const KernelCount& count, uint64_t present_ns);

}  // namespace tracerd::sources::counters
