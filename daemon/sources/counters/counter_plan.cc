#include "daemon/sources/counters/counter_plan.h"

#include <algorithm>

#include "lib/perf/perf_attr.h"

namespace tracerd::sources::counters {
namespace {

// Separate groups are switched and read one after another, so their clocks differ a little.
bool NearlyAll(uint64_t part_ns, uint64_t whole_ns) {
  return part_ns >= whole_ns - whole_ns / 1000;
}

bool NeedsOwnLane(const EventEncoding& encoding) { return !encoding.cpus.empty(); }

void AddLanes(const EventGroup& group, size_t first_event, std::vector<CounterLane>& all_lanes) {
  std::vector<CounterLane> lanes;
  for (const PerfEvent& event : group) {
    for (const EventEncoding& encoding : event.encodings) {
      if (NeedsOwnLane(encoding) && std::none_of(lanes.begin(), lanes.end(), [&](const auto& lane) {
            return lane.pmu == encoding.pmu;
          })) {
        lanes.push_back(
            {.pmu = encoding.pmu, .cpus = encoding.cpus, .host_wide = encoding.host_wide});
      }
    }
  }
  // Any other event goes with each kind of core, as exactly one of those runs at a time.
  if (std::all_of(lanes.begin(), lanes.end(), [](const auto& lane) { return lane.host_wide; })) {
    lanes.emplace_back();
  }
  for (CounterLane& lane : lanes) {
    for (size_t i = 0; i < group.size(); ++i) {
      for (const EventEncoding& encoding : group[i].encodings) {
        if (NeedsOwnLane(encoding) ? encoding.pmu == lane.pmu : !lane.host_wide) {
          lane.members.push_back({.event = first_event + i, .attr = encoding.attr});
        }
      }
    }
    if (!lane.members.empty()) all_lanes.push_back(std::move(lane));
  }
}

}  // namespace

bool CounterLane::RunsOn(int cpu) const {
  if (cpu < 0) return !host_wide;
  return cpus.empty() || std::find(cpus.begin(), cpus.end(), uint32_t(cpu)) != cpus.end();
}

bool CounterLane::IsHardware() const {
  return std::any_of(members.begin(), members.end(), [](const Member& member) {
    return member.refusal.empty() && !IsSoftwareEvent(member.attr);
  });
}

CounterPlan CounterPlan::Make(std::vector<EventGroup> groups) {
  CounterPlan plan;
  for (EventGroup& group : groups) {
    AddLanes(group, plan.events.size(), plan.lanes);
    std::move(group.begin(), group.end(), std::back_inserter(plan.events));
  }
  return plan;
}

std::string CounterPlan::Unsupported(size_t event) const {
  std::string reason = events[event].unsupported;
  for (const CounterLane& lane : lanes) {
    for (const CounterLane::Member& member : lane.members) {
      if (member.event != event) continue;
      if (member.accepted) return "";
      if (reason.empty()) reason = member.refusal;
    }
  }
  return reason.empty() ? "its PMU has none of the CPUs that are being counted" : reason;
}

KernelCount JoinCoreKinds(std::span<const KernelCount> lanes) {
  KernelCount joined;
  for (const KernelCount& lane : lanes) {
    joined.raw += lane.raw;
    joined.running_ns += lane.running_ns;
    joined.enabled_ns = std::max(joined.enabled_ns, lane.enabled_ns);
  }
  if (lanes.size() > 1 && NearlyAll(joined.running_ns, joined.enabled_ns)) {
    joined.enabled_ns = joined.running_ns;
  }
  return joined;
}

CounterReading ScaleOnOneCpu(const KernelCount& count, uint64_t present_ns) {
  if (NearlyAll(count.running_ns, present_ns)) present_ns = count.running_ns;
  return CounterReading::Scaled(count.raw, count.enabled_ns, count.running_ns,
                                count.enabled_ns - std::min(present_ns, count.enabled_ns));
}

}  // namespace tracerd::sources::counters
