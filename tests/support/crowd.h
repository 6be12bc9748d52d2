// A process of many threads, and sessions on it. See tests/workloads/crowd.c.
#pragma once

#include "daemon/host/cpus.h"
#include "tests/support/sessions.h"

namespace tracerd::rig {

class Crowd : public Process {
 public:
  // What each `work` does.
  static constexpr int kCalls = 50;
  static constexpr int kPages = 300;
  // So many threads are too many for events of their own under SmallFdLimit().
  static constexpr int kSmallSize = 100;

  Crowd(const User& user, const std::string& program, int threads)
      : Process({program, std::to_string(threads)}, {.user = user, .interactive = true}) {
    EXPECT_TRUE(WaitForOut("ready"));
  }

  // A line of the daemon's config. Threads are slow to start and to check under emulation.
  static std::string SmallFdLimit() {
    return fmt::format("limits.own.fds = {}\n", 184 + 8 * PresentCpus().size());
  }

  void Do(const std::string& command) {
    Write(command + "\n");
    EXPECT_TRUE(WaitForOut(fmt::format("done {}\n", ++commands_)));
  }

 private:
  int commands_ = 0;
};

// Runs `verb` on the crowd as a plain user, with JSON output, for as long as `during` takes.
inline Outcome MeasureCrowd(const Daemon& daemon, const Crowd& crowd, const Args& verb,
                            const std::function<void()>& during) {
  Process client =
      daemon.StartCtl(kPlainUser, verb + Args{"--format", "json", "-p", crowd.pid_text()});
  if (!client.WaitForOut("header")) return client.Stop();
  during();
  return client.Stop();
}

}  // namespace tracerd::rig
