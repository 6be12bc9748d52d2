// The scheduler's events for a cgroup. A perf event on a cgroup fires only while one of its threads
// runs, so it misses each switch to one, and each wake-up from outside. These events are therefore
// opened on whole CPUs, and sorted out here.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <optional>

#include "daemon/kernel/events/event_decoder.h"
#include "daemon/kernel/perf/perf_reader.h"

namespace tracerd::sources::events {

class CgroupScheduling {
 public:
  // Does nothing unless the target is a cgroup.
  explicit CgroupScheduling(const SourceContext& context) : context_(context) {}

  // Call it for each event, in the order of the request. Adds the event's plans to `decoder`.
  void AddEvent(std::string_view name, const EventFormat& format, EventDecoder& decoder);
  // Changes those events of the request that must see the whole CPU.
  void Widen(PerfRequest& request) const;
  // The plan to decode a sample with; nothing if it does not concern the cgroup.
  std::optional<EventDecoder::PlanId> PlanFor(const PerfSample& sample);

 private:
  struct Event {
    // If the event is not the scheduler's, its only plan.
    EventDecoder::PlanId current_side = 0;
    EventDecoder::PlanId other_side = 0;
    EventDecoder::PlanId both_sides = 0;
    // Only for a switch.
    std::optional<EventDecoder::PlanId> newcomer_side;
    // The ids of the two threads in a record; unset for other events.
    std::optional<EventField> current, other;
    uint32_t size = 0;
    bool wakes_new_thread = false;
  };

  bool IsInside(uint64_t cgroup_id);
  void SetMember(uint32_t tid, bool is_member);

  const SourceContext context_;
  std::vector<Event> events_;
  // Threads as of when they last ran, since a record gives the cgroup of the running one alone.
  absl::flat_hash_set<uint32_t> members_;
  // Those that have not left their CPU since they were first seen inside.
  absl::flat_hash_set<uint32_t> newcomers_;
  absl::flat_hash_map<uint64_t, bool> inside_;
};

}  // namespace tracerd::sources::events
