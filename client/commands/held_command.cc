#include "client/commands/held_command.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "client/cli/terminal.h"
#include "lib/base/clock.h"

namespace tracerd::inline commands {
namespace {

constexpr int kNotRun = 125;
constexpr int kNotExecutable = 126;
constexpr int kNotFound = 127;
constexpr int kTerminationGraceMs = 2000;
constexpr uint64_t kMaxStartupNs = 2 * kSecond;

// After fork in a program with threads, only async-signal-safe calls are allowed.
[[noreturn]] void RunChild(int gate, char* const* argv, bool stdout_to_stderr) {
  signal(SIGPIPE, SIG_DFL);
  if (stdout_to_stderr) dup2(STDERR_FILENO, STDOUT_FILENO);
  if (char go = 0; TEMP_FAILURE_RETRY(read(gate, &go, 1)) != 1) _exit(kNotRun);
  execvp(argv[0], argv);
  const int error = errno;
  send(gate, &error, sizeof(error), MSG_NOSIGNAL);
  _exit(error == ENOENT ? kNotFound : kNotExecutable);
}

bool ExitsBy(const Fd& pidfd, uint64_t deadline_ns) {
  pollfd exited{.fd = pidfd.get(), .events = POLLIN};
  return TEMP_FAILURE_RETRY(poll(&exited, 1, TimeoutMs(deadline_ns))) > 0;
}

}  // namespace

StatusOr<std::unique_ptr<HeldCommand>> HeldCommand::Start(const std::vector<std::string>& words,
                                                          bool stdout_to_stderr) {
  std::vector<char*> argv;
  for (const std::string& word : words) argv.push_back(const_cast<char*>(word.c_str()));
  argv.push_back(nullptr);
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
    return ErrnoError(errno, "cannot start the command");
  Fd ours(ends[0]);
  const Fd theirs(ends[1]);
  // Were it ignored, as a parent can leave it, the kernel would reap the command and its status.
  signal(SIGCHLD, SIG_DFL);
  const pid_t pid = fork();
  if (pid < 0) return ErrnoError(errno, "cannot start the command");
  if (pid == 0) {
    ours.Reset();
    RunChild(theirs.get(), argv.data(), stdout_to_stderr);
  }
  return std::unique_ptr<HeldCommand>(new HeldCommand(words.front(), pid, std::move(ours)));
}

HeldCommand::~HeldCommand() {
  if (released()) return;
  gate_.Reset();
  Wait();
}

Status HeldCommand::Release() {
  const Fd gate = std::move(gate_);
  exited_at_once_ =
      std::async(std::launch::async, ExitsBy,
                 Fd(static_cast<int>(syscall(SYS_pidfd_open, pid_, 0))), NowNs() + kMaxStartupNs);
  send(gate.get(), "g", 1, MSG_NOSIGNAL);
  int error = 0;
  if (TEMP_FAILURE_RETRY(read(gate.get(), &error, sizeof(error))) <= 0) return OkStatus();
  return ErrnoError(error, "cannot run {}", name_);
}

HeldCommand::Startup HeldCommand::startup() const {
  if (!released()) return Startup::kTooEarlyToTell;
  siginfo_t end{};
  waitid(P_PID, pid_, &end, WEXITED | WNOHANG | WNOWAIT);
  if (end.si_pid == 0) {
    const bool outlived_startup =
        exited_at_once_.wait_for(std::chrono::seconds(0)) == std::future_status::ready &&
        !exited_at_once_.get();
    return outlived_startup ? Startup::kSucceeded : Startup::kTooEarlyToTell;
  }
  const bool could_not_run =
      end.si_code == CLD_EXITED && (end.si_status == kNotExecutable || end.si_status == kNotFound);
  return could_not_run && exited_at_once_.get() ? Startup::kFailed : Startup::kSucceeded;
}

int HeldCommand::Wait() {
  int status = 0;
  if (TEMP_FAILURE_RETRY(waitpid(pid_, &status, 0)) < 0) return kNotRun;
  return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

int HeldCommand::Terminate() {
  int status = 0;
  if (waitpid(pid_, &status, WNOHANG) == pid_) return WIFEXITED(status) ? WEXITSTATUS(status) : 0;
  const Fd pidfd(static_cast<int>(syscall(SYS_pidfd_open, pid_, 0)));
  kill(pid_, SIGTERM);
  if (pollfd exited{.fd = pidfd.get(), .events = POLLIN};
      poll(&exited, 1, kTerminationGraceMs) > 0) {
    Wait();
  } else {
    PrintNote(fmt::format("{} (pid {}) is still running after SIGTERM", name_, pid_));
  }
  return 0;
}

}  // namespace tracerd::inline commands
