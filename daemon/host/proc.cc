#include "daemon/host/proc.h"

#include <sys/stat.h>
#include <unistd.h>

#include <csignal>

#include "daemon/host/kernel_files.h"
#include "lib/base/text.h"

namespace tracerd::inline host {
namespace {

// An id that cannot be read becomes -1, which is nobody's.
template <typename Id>
Id IdAt(const std::vector<std::string_view>& words, size_t index) {
  return ParseInteger<Id>(index < words.size() ? words[index] : "").value_or(-1);
}

}  // namespace

StatusOr<TaskStatus> ReadTaskStatus(pid_t tid) {
  ASSIGN_OR_RETURN(const std::string text, ReadFile(fmt::format("/proc/{}/status", tid)));
  TaskStatus status;
  // The kernel escapes newlines in the Name line, so a task cannot forge another.
  for (const std::string_view line : Lines(text)) {
    const std::vector<std::string_view> words = Words(line);
    if (words.size() < 2) continue;
    if (words[0] == "State:") status.state = words[1][0];
    if (words[0] == "Tgid:") status.pid = IdAt<pid_t>(words, 1);
    if (words[0] == "PPid:") status.parent = IdAt<pid_t>(words, 1);
    if (words[0] == "TracerPid:") status.debugger = IdAt<pid_t>(words, 1);
    for (size_t i = 0; i < 3; ++i) {
      if (words[0] == "Uid:") status.uids[i] = IdAt<uid_t>(words, i + 1);
      if (words[0] == "Gid:") status.gids[i] = IdAt<gid_t>(words, i + 1);
    }
    for (size_t i = 1; words[0] == "NSpid:" && i < words.size(); ++i) {
      status.namespace_ids.push_back(IdAt<pid_t>(words, i));
    }
    if (words[0] == "CapPrm:") {
      status.permitted_capabilities = ParseInteger<uint64_t>(words[1], 16).value_or(UINT64_MAX);
      break;
    }
  }
  if (status.pid <= 0) return NotFound("task {} has gone", tid);
  return status;
}

StatusOr<std::string> ReadComm(pid_t tid) {
  ASSIGN_OR_RETURN(std::string comm, ReadFile(fmt::format("/proc/{}/comm", tid)));
  if (comm.ends_with('\n')) comm.pop_back();
  return comm;
}

StatusOr<uint64_t> ReadStartTicks(pid_t tid) {
  constexpr size_t kStartTimeAfterName = 19;
  ASSIGN_OR_RETURN(const std::string text, ReadFile(fmt::format("/proc/{}/stat", tid)));
  // The name may hold spaces and parentheses; nothing after it does.
  const auto words = Words(std::string_view(text).substr(text.rfind(')') + 1));
  if (words.size() <= kStartTimeAfterName) return NotFound("task {} has gone", tid);
  return IdAt<uint64_t>(words, kStartTimeAfterName);
}

StatusOr<uint64_t> ReadNamespace(pid_t tid, const std::string& kind) {
  struct stat info{};
  if (stat(fmt::format("/proc/{}/ns/{}", tid, kind).c_str(), &info) != 0) {
    return ErrnoError(errno, "cannot read the {} namespace of task {}", kind, tid);
  }
  return info.st_ino;
}

std::string ReadCgroup(pid_t pid) {
  const std::string text = ReadFile(fmt::format("/proc/{}/cgroup", pid)).value_or("");
  for (const std::string_view line : Lines(text)) {
    if (line.starts_with("0::")) return std::string(line.substr(3));
  }
  return "";
}

std::shared_ptr<const Fd> OpenRootOf(pid_t tid) {
  StatusOr<Fd> root = Open(fmt::format("/proc/{}/root", tid), O_PATH | O_DIRECTORY);
  return root.ok() ? std::make_shared<const Fd>(*std::move(root)) : nullptr;
}

pid_t ThreadWithFiles(pid_t pid) {
  if (pid == 0 || OpenRootOf(pid) != nullptr) return pid;
  for (const pid_t tid : ListThreads(pid)) {
    if (OpenRootOf(tid) != nullptr) return tid;
  }
  return pid;
}

bool TaskExists(pid_t tid) { return tid > 0 && (kill(tid, 0) == 0 || errno != ESRCH); }

bool InFirstPidNamespace() {
  // PROC_PID_INIT_INO.
  constexpr uint64_t kFirst = 0xeffffffc;
  return ReadNamespace(getpid(), "pid").value_or(kFirst) == kFirst;
}

std::vector<pid_t> ParseTaskIds(std::string_view text) {
  std::vector<pid_t> ids;
  for (const std::string_view word : Words(text)) {
    // A task outside the reader's pid namespace is listed as 0.
    if (const pid_t id = ParseInteger<pid_t>(word).value_or(0); id > 0) ids.push_back(id);
  }
  return ids;
}

std::vector<pid_t> ListChildren(pid_t pid, pid_t tid) {
  return ParseTaskIds(ReadFile(fmt::format("/proc/{}/task/{}/children", pid, tid)).value_or(""));
}

std::vector<pid_t> ListProcesses() { return NumberedEntries("/proc"); }

std::vector<pid_t> ListThreads(pid_t pid) {
  return NumberedEntries(fmt::format("/proc/{}/task", pid));
}

}  // namespace tracerd::inline host
