// The user's command: started as the user, and held before its exec until the session is armed.
#pragma once

#include <future>
#include <memory>
#include <string>
#include <vector>

#include "lib/base/fd.h"

namespace tracerd::inline commands {

class HeldCommand {
 public:
  static StatusOr<std::unique_ptr<HeldCommand>> Start(const std::vector<std::string>& words,
                                                      bool stdout_to_stderr);
  // A command that was never released exits without running.
  ~HeldCommand();

  pid_t pid() const { return pid_; }
  // Returns once it has run its exec; an error if that failed.
  Status Release();
  bool released() const { return !gate_.valid(); }

  // A wrapper such as env or sh exits at once with 126 or 127 if it cannot run its program.
  enum class Startup { kTooEarlyToTell, kFailed, kSucceeded };
  // Between Release and Wait.
  Startup startup() const;

  // Its exit status, as a shell gives it. Until this call it stays a zombie, so that the daemon can
  // still read how it ended.
  int Wait();
  // Sends SIGTERM, and gives it a moment. Its own exit status if it had exited, else 0.
  int Terminate();

 private:
  HeldCommand(std::string name, pid_t pid, Fd gate)
      : name_(std::move(name)), pid_(pid), gate_(std::move(gate)) {}

  std::string name_;
  pid_t pid_;
  Fd gate_;
  std::shared_future<bool> exited_at_once_;
};

}  // namespace tracerd::inline commands
