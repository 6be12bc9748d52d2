// A switch or a wake-up is about two threads. These properties tell which of them is the target's.
#pragma once

#include <string_view>

namespace tracerd::inline stream {

// Of an event's schema, where the target is a cgroup: the thread that was running, the one that is
// switched to or woken, or both. The event has a schema for each.
inline constexpr std::string_view kTargetSideProperty = "target_side";
inline constexpr std::string_view kCurrentSide = "current";
inline constexpr std::string_view kOtherSide = "other";
inline constexpr std::string_view kBothSides = "both";
// A switch away from a thread that joined the cgroup as it ran, so that the switch to it is
// missing.
inline constexpr std::string_view kNewcomerSide = "newcomer";

// Of a grant: present if it is so.
inline constexpr std::string_view kSeesBothSidesProperty = "sched_both_sides";
// Of a grant: the target's processes at the start, with commas, unless they are the spec's `pids`.
inline constexpr std::string_view kTargetPidsProperty = "target_pids";

}  // namespace tracerd::inline stream
