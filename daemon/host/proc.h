// Facts about tasks, from /proc. Ids are in the daemon's pid namespace.
#pragma once

#include <sys/types.h>

#include <array>
#include <memory>
#include <string>
#include <vector>

#include "lib/base/fd.h"
#include "lib/base/status.h"

namespace tracerd::inline host {

struct TaskStatus {
  pid_t pid = 0;
  pid_t parent = 0;
  // Who is attached with ptrace, or 0.
  pid_t debugger = 0;
  char state = '?';
  // Real, effective and saved.
  std::array<uid_t, 3> uids{};
  std::array<gid_t, 3> gids{};
  uint64_t permitted_capabilities = 0;
  // The thread's id in each pid namespace, the daemon's first.
  std::vector<pid_t> namespace_ids;

  bool exited() const { return state == 'Z' || state == 'X'; }
};

StatusOr<TaskStatus> ReadTaskStatus(pid_t tid);
// The exact bytes of the thread's name.
StatusOr<std::string> ReadComm(pid_t tid);
// Clock ticks from boot to the task's start. With the id, this identifies a task even if ids are
// reused.
StatusOr<uint64_t> ReadStartTicks(pid_t tid);
// The inode that identifies one of the task's namespaces, such as "pid" or "user".
StatusOr<uint64_t> ReadNamespace(pid_t tid, const std::string& kind);
// The process's path in the cgroup v2 hierarchy; empty if the process has gone.
std::string ReadCgroup(pid_t pid);
// Opens the task's root directory; null if the task has gone.
std::shared_ptr<const Fd> OpenRootOf(pid_t tid);
// A thread through which /proc shows the process's root and mappings. That is `pid` itself, until
// the first thread has exited.
pid_t ThreadWithFiles(pid_t pid);
// True of a zombie too. It reads no file, and so is cheap.
bool TaskExists(pid_t tid);
// Whether the daemon is in the initial pid namespace, whose ids tracefs and BPF programs use.
bool InFirstPidNamespace();

std::vector<pid_t> ListProcesses();
// Empty once the process has gone.
std::vector<pid_t> ListThreads(pid_t pid);
// The processes that one thread has started.
std::vector<pid_t> ListChildren(pid_t pid, pid_t tid);
// Parses a list of ids such as cgroup.threads or set_event_pid.
std::vector<pid_t> ParseTaskIds(std::string_view text);

}  // namespace tracerd::inline host
