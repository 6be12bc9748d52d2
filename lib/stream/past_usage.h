// The usage that goes with a window of the host's history. It is of workloads, and has no process.
#pragma once

#include <string_view>

#include "tracerd/v1/spec.pb.h"

namespace tracerd::inline stream {

// The name of its schema, whose type is `cgroup_usage`. The rows have labels in place of a task,
// and also runqueue_ns, memory_bytes (a level), read_bytes, written_bytes, starts and exits. A unit
// may have several rows at one time, which add up.
inline constexpr std::string_view kPastUsageName = "workload";

// A session that is kept on disk has a name, so this marks such a window.
inline bool HasPastUsage(const v1::SessionSpec& spec) {
  return spec.history().enabled() && spec.name().empty();
}

}  // namespace tracerd::inline stream
