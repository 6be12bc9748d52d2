// The rows of a waits source.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>

#include "lib/stream/schema.h"

namespace tracerd::inline stream {

enum class ThreadActivity : uint8_t {
  kRunning,
  kRunqueue,
  kThrottled,
  kDisk,
  kMemory,
  kNetwork,
  kPipe,
  kLock,
  kChild,
  kSleep,
  kStopped,
  kOther,
};
// The values of the field `state`.
inline constexpr std::array<std::string_view, 12> kActivityNames = {
    "running", "runqueue", "throttled", "disk",  "memory",  "network",
    "pipe",    "lock",     "child",     "sleep", "stopped", "other"};

enum class WaitReason : uint8_t {
  kNone,
  // For a connection, or for data on one that the thread's process accepted.
  kRequest,
  // For data on a connection that it made.
  kReply,
  // To read, and to write.
  kInput,
  kOutput,
  // On a futex that is known to be a mutex, and on any other.
  kMutex,
  kFutex,
  kPoll,
  kSignal,
  kTimer,
  kFault,
  kReclaim,
  // These two rows take no time. An exit is `by` the thread itself if that ended its whole process.
  kBirth,
  kExit,
};
// The values of the field `reason`.
inline constexpr std::array<std::string_view, 14> kWaitReasonNames = {
    "",     "request", "reply", "input", "output",  "mutex", "futex",
    "poll", "signal",  "timer", "fault", "reclaim", "birth", "exit"};

inline std::string_view ActivityName(ThreadActivity state) {
  return kActivityNames[static_cast<size_t>(state)];
}
inline ThreadActivity ActivityNamed(std::string_view name) {
  const auto found = std::ranges::find(kActivityNames, name);
  return found == kActivityNames.end()
             ? ThreadActivity::kOther
             : static_cast<ThreadActivity>(found - kActivityNames.begin());
}
inline WaitReason WaitReasonNamed(std::string_view name) {
  const auto found = std::ranges::find(kWaitReasonNames, name);
  return found == kWaitReasonNames.end()
             ? WaitReason::kNone
             : static_cast<WaitReason>(found - kWaitReasonNames.begin());
}

// Stands for a task that the caller may not know of.
inline constexpr std::string_view kOtherTask = "[other]";
// In the grant, if the target is a command: its pid, as the rows have it.
inline constexpr std::string_view kCommandPidProperty = "command_pid";
// The event of samples that cover running and waiting alike.
inline constexpr std::string_view kWallEvent = "wall";

// A thread's time in one state since its last such row. Its `cpu` is 0.
inline constexpr std::string_view kThreadTimeType = "thread_time";
inline v1::Schema MakeThreadTimeSchema() {
  return MakeTaskSchema(kThreadTimeType, "waits", {{"state", v1::Field::STRING}, {"ns"}});
}

// A wait, or a sample of a running thread. It stands for `period` nanoseconds, which is more than
// its length if it is one of a sample. `by_*` is the task that ended it, that holds its mutex, that
// had its CPU, or that started the thread. `object` is a file, a peer or a cgroup, and `detail` is
// the file's device or the cgroup's limit. A wait that is `open` had not ended yet.
inline constexpr std::string_view kWaitType = "wait";
inline v1::Schema MakeWaitSchema() {
  constexpr auto kText = v1::Field::STRING;
  return MakeTaskSchema(kWaitType, "waits",
                        {{"period"},
                         {"stack", v1::Field::STACK},
                         {"state", kText},
                         {"reason", kText},
                         {"start_ns"},
                         {"end_ns"},
                         {"open"},
                         {"by_pid"},
                         {"by_tid"},
                         {"by_comm", kText},
                         {"object", kText},
                         {"detail", kText}});
}

// The stack of a thread that wakes another. It comes before the row of that wait.
inline constexpr std::string_view kWakeupType = "wakeup";
inline v1::Schema MakeWakeupSchema() {
  return MakeTaskSchema(kWakeupType, "waits", {{"woken_tid"}, {"stack", v1::Field::STACK}});
}

}  // namespace tracerd::inline stream
