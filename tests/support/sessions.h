// For tests of the daemon's own machinery, which need some source and do not mind which.
#pragma once

#include <string>

#include "tests/rig/rig.h"

namespace tracerd::rig {

inline constexpr char kLseek[] = "syscalls:sys_enter_lseek";
inline const Args kCountLseeks = {"stat", "-e", kLseek};
inline const Args kTraceLseeks = {"trace", "-e", kLseek};
inline const Args kJson = {"--format", "json"};

Args operator+(Args first, const Args& second);

// A workload that has started, and waits at its gate until its input is closed.
class GatedWorkload : public Process {
 public:
  GatedWorkload(const User& user, const std::string& name, const Args& args);
  // Lets it go, and expects it to succeed.
  void RunToEnd();
};

// The rows of `tracerctl session list`.
std::vector<Json> Sessions(const Daemon& daemon, const User& user = kRoot);
// Waits until the user has this many sessions that are armed.
[[nodiscard]] bool WaitForSessions(const Daemon& daemon, size_t count, const User& user = kRoot);

// The offset of each lseek event.
std::vector<int64_t> Offsets(std::string_view json_lines);
std::vector<int64_t> Range(int64_t begin, int64_t end);

size_t OpenFds(pid_t pid);
// The daemon's children, which are its symbol helpers.
std::vector<pid_t> HelpersOf(pid_t daemon);
size_t ThreadsNamed(pid_t pid, const std::string& name);
// The number after "KEY:" in /proc/PID/FILE, or 0 for a process that has ended.
uint64_t ProcNumber(pid_t pid, std::string_view file, std::string_view key);
// How long its first thread has run, by the scheduler's account.
int64_t ScheduledNs(pid_t pid);
// A line of /proc/PID/status, such as VmRSS.
uint64_t StatusKiB(pid_t pid, std::string_view key);

}  // namespace tracerd::rig
