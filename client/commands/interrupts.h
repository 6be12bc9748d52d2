// Ctrl-C, SIGTERM and SIGHUP, each a request to stop and still give the result.
#pragma once

#include <array>
#include <csignal>

namespace tracerd::inline commands {

// Counts requests while it lives; the third ends the program. Catchers may nest.
class InterruptCatcher {
 public:
  InterruptCatcher();
  InterruptCatcher(const InterruptCatcher&) = delete;
  InterruptCatcher& operator=(const InterruptCatcher&) = delete;
  ~InterruptCatcher();

  // An eventfd that each request adds to.
  int wakeup() const;
  // For the last thing that the program does, whose exit status a late request must not change.
  void KeepUntilExit() { is_kept_ = true; }

 private:
  bool is_kept_ = false;
  std::array<struct sigaction, 3> before_ = {};
};

// Since the program began.
int Interrupts();
// Acts as the first request, unless that has come.
void InterruptOnce();

}  // namespace tracerd::inline commands
