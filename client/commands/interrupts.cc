#include "client/commands/interrupts.h"

#include <sys/eventfd.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>

#include "lib/base/clock.h"

namespace tracerd::inline commands {
namespace {

constexpr std::array<int, 3> kStopSignals = {SIGINT, SIGTERM, SIGHUP};
// One request can come as several signals: timeout(1) signals its child and then its whole group,
// and systemd follows SIGTERM with SIGHUP.
constexpr uint64_t kSameRequestNs = 250 * kMillisecond;

std::atomic<int> interrupts = 0;
std::atomic<uint64_t> next_request_ns = 0;
// Never closed, since a handler may still be running on another thread.
std::atomic<int> wakeup_fd = -1;

// A handler and not a signalfd, since gRPC's threads exist already with their own signal masks.
void OnStopSignal(int number) {
  const int saved = errno;
  uint64_t due_ns = next_request_ns;
  const uint64_t now_ns = NowNs();
  if (now_ns >= due_ns &&
      next_request_ns.compare_exchange_strong(due_ns, now_ns + kSameRequestNs)) {
    // Even if the program is stuck on its output.
    if (++interrupts > 2) _exit(128 + number);
    eventfd_write(wakeup_fd, 1);
  }
  errno = saved;
}

}  // namespace

InterruptCatcher::InterruptCatcher() {
  if (wakeup_fd < 0) wakeup_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  struct sigaction action{};
  action.sa_flags = SA_RESTART;
  action.sa_handler = OnStopSignal;
  for (size_t i = 0; i < kStopSignals.size(); ++i) {
    sigaction(kStopSignals[i], nullptr, &before_[i]);
    const bool under_nohup = kStopSignals[i] == SIGHUP && before_[i].sa_handler == SIG_IGN;
    if (!under_nohup) sigaction(kStopSignals[i], &action, nullptr);
  }
}

InterruptCatcher::~InterruptCatcher() {
  // The rest of a request's signals must not kill the program while it writes its result.
  if (is_kept_ || NowNs() < next_request_ns) return;
  for (size_t i = 0; i < kStopSignals.size(); ++i) sigaction(kStopSignals[i], &before_[i], nullptr);
}

int InterruptCatcher::wakeup() const { return wakeup_fd; }

int Interrupts() { return interrupts; }

void InterruptOnce() {
  int none = 0;
  interrupts.compare_exchange_strong(none, 1);
}

}  // namespace tracerd::inline commands
