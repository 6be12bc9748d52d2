#include "client/web/loopback_server.h"

#include <netdb.h>
#include <poll.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <system_error>
#include <thread>
#include <utility>

#include "client/cli/terminal.h"
#include "lib/base/text.h"
#include "lib/http/http_library.h"
#include "lib/http/loopback.h"

namespace tracerd::inline web {
namespace {

constexpr size_t kMaxConnections = 64;
// While there is no room, further connections wait in the kernel.
constexpr uint64_t kRetryNs = 50 * kMillisecond;

// The token is not enough between users: all can read a browser's command line.
bool IsFromAnotherUser(int connection) {
  const StatusOr<std::optional<uid_t>> peer = LoopbackPeerUser(connection);
  // A kernel without socket diagnostics cannot tell.
  if (!peer.ok()) return false;
  const char* const invoker = geteuid() == 0 ? getenv("SUDO_UID") : nullptr;
  if (invoker != nullptr && *peer && *peer == ParseInteger<uid_t>(invoker)) return false;
  if (*peer == geteuid() || *peer == uid_t{0}) return false;
  if (static bool is_noted = false; *peer && !std::exchange(is_noted, true)) {
    PrintNote(fmt::format("refused a connection of uid {}: only you can open this page", **peer));
  }
  return true;
}

}  // namespace

StatusOr<std::unique_ptr<LoopbackServer>> LoopbackServer::Listen(const std::string& address) {
  const size_t colon = address.rfind(':');
  if (colon == std::string::npos || !ParseInteger<uint16_t>(address.substr(colon + 1))) {
    return Invalid("--listen takes an address and a port, such as 127.0.0.1:8080, not '{}'",
                   Printable(address));
  }
  if (!NamesLoopback(address)) {
    return Invalid(
        "--listen takes only a loopback address, such as 127.0.0.1:8080; from another machine, use "
        "--host there, or forward the port with `ssh -L`");
  }
  RETURN_IF_ERROR(Http().status);
  const std::string given = Lowercase(address.substr(0, colon));
  const std::string host = given == "localhost" ? "127.0.0.1" : given;
  const std::string ip = host.starts_with('[') ? host.substr(1, host.size() - 2) : host;
  const addrinfo hints{.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(ip.c_str(), address.c_str() + colon + 1, &hints, &found)) {
    return Invalid("cannot listen on {}: {}", address, gai_strerror(error));
  }
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> first(found, freeaddrinfo);
  Fd fd(socket(first->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const int on = 1;
  if (!fd.valid() || setsockopt(fd.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) != 0 ||
      bind(fd.get(), first->ai_addr, first->ai_addrlen) != 0 || listen(fd.get(), SOMAXCONN) != 0) {
    return ErrnoError(errno, "cannot listen on {}", address);
  }
  ASSIGN_OR_RETURN(const SocketAddress bound, SocketAddress::OfSelf(fd.get()));
  return std::unique_ptr<LoopbackServer>(
      new LoopbackServer(std::move(fd), fmt::format("{}:{}", host, ntohs(bound.port()))));
}

Status LoopbackServer::Serve(const HttpHandler& handler, int stop_fd, uint64_t deadline_ns) {
  Status status;
  for (bool has_room = true; status.ok() && NowNs() < deadline_ns;) {
    pollfd waits[] = {{.fd = stop_fd, .events = POLLIN},
                      {.fd = has_room ? socket_.get() : -1, .events = POLLIN}};
    const uint64_t until_ns = has_room ? deadline_ns : std::min(deadline_ns, NowNs() + kRetryNs);
    if (poll(waits, std::size(waits), TimeoutMs(until_ns)) < 0 && errno != EINTR) {
      status = ErrnoError(errno, "cannot wait for a connection");
    }
    if (waits[0].revents != 0) break;
    has_room = waits[1].revents == 0 || Accept(handler);
  }
  std::unique_lock lock(mutex_);
  for (const int connection : connections_) shutdown(connection, SHUT_RDWR);
  changed_.wait(lock, [this] { return connections_.empty(); });
  return status;
}

bool LoopbackServer::Accept(const HttpHandler& handler) {
  const std::lock_guard lock(mutex_);
  if (connections_.size() >= kMaxConnections) return false;
  Fd accepted(accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
  if (!accepted.valid()) return false;
  if (IsFromAnotherUser(accepted.get())) return true;
  try {
    std::thread([this, &handler, connection = accepted.get()] {
      // The browser tells its user that the connection was closed.
      ServeHttpExchange(connection, TlsPaths(), handler).IgnoreError();
      Forget(connection);
    }).detach();
  } catch (const std::system_error&) {
    return false;
  }
  connections_.insert(accepted.Release());
  return true;
}

void LoopbackServer::Forget(int connection) {
  const std::lock_guard lock(mutex_);
  close(connection);
  connections_.erase(connection);
  changed_.notify_all();
}

}  // namespace tracerd::inline web
