// Child processes, run as any user, with their output captured.
#pragma once

#include <sys/types.h>

#include <csignal>
#include <iosfwd>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/fd.h"
#include "tests/rig/wait.h"

namespace tracerd::rig {

// Its gid equals its uid.
struct User {
  uid_t uid = 0;
  std::vector<gid_t> groups;
};
inline const User kRoot{0};
inline const User kPlainUser{65534};
inline const User kOtherUser{65533};
// A plain user in the group `tracer`, which only guests have.
User TracerMember();

using Args = std::vector<std::string>;

struct ProcessOptions {
  // Whoever runs the tests, unless set.
  std::optional<User> user;
  // NAME=VALUE. Nothing is inherited: PATH, HOME and LANG have fixed defaults.
  std::vector<std::string> env;
  std::string directory = "/tmp";
  std::string input;
  // Makes stdin a pipe for Write and CloseInput, in place of `input`.
  bool interactive = false;
  // Used in place of capturing: a pipe, a terminal, /dev/full.
  int stdout_fd = -1;
  int stderr_fd = -1;
  // For each wait on the process.
  Timeout timeout = kDefaultTimeout;
};

struct Outcome {
  // The exit status, 128 + the signal, or -1 if it did not start or timed out.
  int status = -1;
  std::string out;
  std::string err;
};
// For `EXPECT_EQ(outcome.status, 0) << outcome`.
std::ostream& operator<<(std::ostream& stream, const Outcome& outcome);

// Runs in a session of its own. If still running, it is killed with its process group on
// destruction, and when the thread that started it ends.
class Process {
 public:
  // Returns after the exec. A name without a slash is looked up on PATH.
  explicit Process(Args command, const ProcessOptions& options = {});
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  pid_t pid() const { return pid_; }
  std::string pid_text() const { return std::to_string(pid_); }
  bool Running();

  // What it has written so far.
  std::string out() const;
  std::string err() const;
  // False, with the output shown, if it exits or times out without having written `text`.
  [[nodiscard]] bool WaitForOut(std::string_view text);
  [[nodiscard]] bool WaitForErr(std::string_view text);

  void Write(std::string_view text);
  void CloseInput() { input_.Reset(); }
  void Signal(int signal);

  // A timeout kills it and fails the test.
  Outcome Wait();
  Outcome Stop(int signal = SIGINT);

 private:
  bool WaitForText(const Fd& capture, std::string_view text);
  void Kill();

  std::string description_;
  Timeout timeout_;
  Fd input_;
  Fd out_;
  Fd err_;
  Fd pidfd_;
  pid_t pid_ = -1;
  std::optional<int> status_;
};

Outcome RunProgram(Args command, const ProcessOptions& options = {});
Outcome RunProgram(const User& user, Args command);
// The output of a command that must succeed.
std::string OutputOf(const Args& command, const ProcessOptions& options = {});

}  // namespace tracerd::rig
