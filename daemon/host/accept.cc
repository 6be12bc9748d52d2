#include "daemon/host/accept.h"

#include <poll.h>
#include <sys/socket.h>

#include "lib/base/clock.h"
#include "lib/base/log.h"

namespace tracerd::inline host {

Fd AcceptConnection(int socket) {
  constexpr int kPauseMs = 50;
  Fd accepted(accept4(socket, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
  const int error = accepted.valid() ? 0 : errno;
  if (error == EMFILE || error == ENFILE || error == ENOBUFS || error == ENOMEM) {
    LogRefusedConnection(ErrnoError(error, "cannot accept"));
    poll(nullptr, 0, kPauseMs);
  }
  return accepted;
}

void LogRefusedConnection(const Status& why) {
  static std::atomic<uint64_t> next_ns = 0;
  const uint64_t now_ns = NowNs();
  uint64_t due_ns = next_ns;
  if (now_ns < due_ns || !next_ns.compare_exchange_strong(due_ns, now_ns + kSecond)) return;
  Log(LogLevel::kWarning, "refused a connection: {}", MessageOf(why));
}

}  // namespace tracerd::inline host
