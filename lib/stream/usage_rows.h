// The rows of a usage source. Each has a task's fields, and then deltas over `elapsed_ns`. All the
// rows of one reading have the same time, and a watermark just after it follows them.
#pragma once

#include <string_view>

namespace tracerd::inline stream {

// For every process: elapsed_ns, cpu_ns, runqueue_ns, threads and resident_bytes. In a session that
// is kept on disk, also read_bytes and written_bytes: disk I/O, with that of children too brief to
// be seen.
inline constexpr std::string_view kProcessUsageType = "process_usage";
// For each thread that ran: elapsed_ns, cpu_ns and runqueue_ns.
inline constexpr std::string_view kThreadUsageType = "thread_usage";
// For the cgroup of each unit and container, also with its processes that have gone: elapsed_ns,
// cpu_ns, throttled_ns, and the time for which some task was stalled: cpu_stall_ns, memory_stall_ns
// and io_stall_ns. The task is one of its processes, and gives it its labels. The schema's property
// `pressure` is "1" if the kernel accounts for stalls. In a session that is kept on disk, also
// memory_bytes, which is a level, and 0 where the kernel does not account for it.
inline constexpr std::string_view kCgroupUsageType = "cgroup_usage";

}  // namespace tracerd::inline stream
