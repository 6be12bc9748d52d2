#include "tests/rig/process.h"

#include <fmt/ranges.h>
#include <grp.h>
#include <gtest/gtest.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <ostream>

#include "tests/rig/machine.h"
#include "tests/rig/sanitizers.h"

namespace tracerd::rig {
namespace {

// Output goes to files in memory, so a child never blocks on a test that is not reading.
Fd MemoryFile(std::string_view content = "") {
  Fd file(memfd_create("rig", MFD_CLOEXEC));
  EXPECT_EQ(WriteAll(file.get(), content), OkStatus());
  lseek(file.get(), 0, SEEK_SET);
  fcntl(file.get(), F_SETFL, O_APPEND);
  return file;
}

std::string Captured(const Fd& file) {
  struct stat info{};
  fstat(file.get(), &info);
  std::string text(info.st_size, '\0');
  text.resize(std::max<ssize_t>(0, pread(file.get(), text.data(), text.size(), 0)));
  return text;
}

std::pair<Fd, Fd> MakePipe() {
  int ends[2] = {-1, -1};
  EXPECT_EQ(pipe2(ends, O_CLOEXEC), 0) << strerror(errno);
  return {Fd(ends[0]), Fd(ends[1])};
}

std::vector<char*> Pointers(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  for (std::string& text : strings) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

std::vector<std::string> WithDefaults(std::vector<std::string> env) {
  for (const std::string_view entry :
       {"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "HOME=/nonexistent",
        "LANG=C.UTF-8"}) {
    const std::string_view name = entry.substr(0, entry.find('=') + 1);
    if (std::ranges::none_of(env, [&](const std::string& set) { return set.starts_with(name); })) {
      env.emplace_back(entry);
    }
  }
  return env;
}

bool Become(const User& user) {
  return setgroups(user.groups.size(), user.groups.data()) == 0 &&
         setresgid(user.uid, user.uid, user.uid) == 0 &&
         setresuid(user.uid, user.uid, user.uid) == 0;
}

// Runs between fork and exec, so it must not allocate. Returns only on failure, with errno set.
void Exec(char** argv, char** env, std::array<int, 3> stdio, const ProcessOptions& options) {
  setsid();
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  // A shell starts background jobs with SIGINT ignored, and that would be inherited.
  for (const int number : {SIGHUP, SIGINT, SIGQUIT, SIGPIPE, SIGTERM, SIGXFSZ}) {
    signal(number, SIG_DFL);
  }
  for (int fd = 0; fd < 3; ++fd) dup2(stdio[fd], fd);
  if (chdir(options.directory.c_str()) != 0) return;
  if (options.user && !Become(*options.user)) return;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  execve(argv[0], argv, env);
}

std::string Shortened(const std::string& text) {
  constexpr size_t kEnd = 2000;
  if (text.size() <= 2 * kEnd) return text;
  return text.substr(0, kEnd) + "\n[...]\n" + text.substr(text.size() - kEnd);
}

}  // namespace

User TracerMember() {
  const group* tracer = getgrnam("tracer");
  if (tracer != nullptr) return {65532, {tracer->gr_gid}};
  ADD_FAILURE() << "there is no group `tracer`: name this suite Guest*";
  return {65532};
}

std::ostream& operator<<(std::ostream& stream, const Outcome& outcome) {
  return stream << "status " << outcome.status << "\n--- stdout\n"
                << Shortened(outcome.out) << "--- stderr\n"
                << Shortened(outcome.err);
}

Process::Process(Args command, const ProcessOptions& options)
    : description_(fmt::format("`{}`", fmt::join(command, " "))),
      timeout_(options.timeout),
      out_(MemoryFile()),
      err_(MemoryFile()) {
  if (command.at(0).find('/') == std::string::npos) command[0] = FindProgram(command[0]);
  std::vector<std::string> env = WithDefaults(options.env);
  std::ranges::move(SanitizerEnvironment(), std::back_inserter(env));
  std::vector<char*> argv = Pointers(command);
  std::vector<char*> envp = Pointers(env);
  Fd child_input = MemoryFile(options.input);
  if (options.interactive) std::tie(child_input, input_) = MakePipe();
  const std::array stdio = {child_input.get(),
                            options.stdout_fd >= 0 ? options.stdout_fd : out_.get(),
                            options.stderr_fd >= 0 ? options.stderr_fd : err_.get()};

  auto [failure, child_failure] = MakePipe();
  pid_ = fork();
  if (pid_ == 0) {
    Exec(argv.data(), envp.data(), stdio, options);
    _exit(write(child_failure.get(), &errno, sizeof errno) < 0 ? 126 : 127);
  }
  int error = errno;
  child_failure.Reset();
  if (pid_ > 0 && TEMP_FAILURE_RETRY(read(failure.get(), &error, sizeof error)) == 0) {
    pidfd_.Reset(syscall(SYS_pidfd_open, pid_, 0));
    return;
  }
  ADD_FAILURE() << "cannot start " << description_ << ": " << strerror(error);
  Kill();
}

Process::~Process() { Kill(); }

void Process::Kill() {
  if (status_) return;
  status_ = -1;
  if (pid_ <= 0) return;
  // Until it is reaped, neither its pid nor its group's id can be anyone else's.
  kill(-pid_, SIGKILL);
  kill(pid_, SIGKILL);
  TEMP_FAILURE_RETRY(waitpid(pid_, nullptr, 0));
}

bool Process::Running() {
  int status = 0;
  if (!status_ && waitpid(pid_, &status, WNOHANG) == pid_) {
    status_ = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  }
  return !status_;
}

std::string Process::out() const { return Captured(out_); }
std::string Process::err() const { return Captured(err_); }

bool Process::WaitForOut(std::string_view text) { return WaitForText(out_, text); }
bool Process::WaitForErr(std::string_view text) { return WaitForText(err_, text); }

bool Process::WaitForText(const Fd& capture, std::string_view text) {
  const auto written = [&] { return Captured(capture).find(text) != std::string::npos; };
  if (WaitUntil([&] { return !Running() || written(); }, timeout_) && written()) return true;
  ADD_FAILURE() << description_ << " never wrote \"" << text << "\"; "
                << Outcome{status_.value_or(-1), out(), err()};
  return false;
}

void Process::Write(std::string_view text) { EXPECT_EQ(WriteAll(input_.get(), text), OkStatus()); }

void Process::Signal(int signal) {
  if (Running()) kill(pid_, signal);
}

Outcome Process::Wait() {
  pollfd exit{pidfd_.get(), POLLIN};
  if (Running()) TEMP_FAILURE_RETRY(poll(&exit, 1, Scaled(timeout_).count()));
  const bool timed_out = Running();
  Kill();
  Outcome outcome{*status_, out(), err()};
  EXPECT_FALSE(timed_out) << description_ << " did not end; " << outcome;
  return outcome;
}

Outcome Process::Stop(int signal) {
  Signal(signal);
  return Wait();
}

Outcome RunProgram(Args command, const ProcessOptions& options) {
  return Process(std::move(command), options).Wait();
}

Outcome RunProgram(const User& user, Args command) {
  return RunProgram(std::move(command), {.user = user});
}

std::string OutputOf(const Args& command, const ProcessOptions& options) {
  const Outcome outcome = RunProgram(command, options);
  EXPECT_EQ(outcome.status, 0) << testing::PrintToString(command) << "\n" << outcome;
  return outcome.out;
}

}  // namespace tracerd::rig
