// A switch or a wake-up is about two threads. These properties tell which of them is the target's.
#pragma once

#include <string_view>

namespace tracerd::inline stream {

// A property of an event's schema when the target is a cgroup. It says which thread is in the
// cgroup: the running one, the one switched to or woken, or both. The event has a schema for each
// value.
inline constexpr std::string_view kTargetSideProperty = "target_side";
inline constexpr std::string_view kCurrentSide = "current";
inline constexpr std::string_view kOtherSide = "other";
inline constexpr std::string_view kBothSides = "both";
// A switch away from a thread that joined the cgroup while running, so the switch to it was not
// recorded.
inline constexpr std::string_view kNewcomerSide = "newcomer";

// A property of the grant, present if a cgroup's session records events of either side.
inline constexpr std::string_view kSeesBothSidesProperty = "sched_both_sides";
// A property of the grant: the target's pids at the start, comma-separated. Absent if they are the
// spec's `pids`.
inline constexpr std::string_view kTargetPidsProperty = "target_pids";

}  // namespace tracerd::inline stream
