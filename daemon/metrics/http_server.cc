#include "daemon/metrics/http_server.h"

#include <netdb.h>
#include <unistd.h>

#include "daemon/host/accept.h"
#include "daemon/host/thread.h"
#include "lib/http/http_library.h"
#include "lib/http/loopback.h"

namespace tracerd::inline metrics {
namespace {

constexpr size_t kMaxConnections = 32;

}  // namespace

StatusOr<std::unique_ptr<HttpServer>> HttpServer::Listen(const std::string& address, TlsPaths tls,
                                                         HttpHandler handler) {
  RETURN_IF_ERROR(Http().status);
  const size_t colon = address.rfind(':');
  std::string host = address.substr(0, colon);
  if (host.starts_with('[')) host = host.substr(1, host.size() - 2);
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.c_str(), address.c_str() + colon + 1, &hints, &found)) {
    return Failed("cannot listen on {}: {}", address, gai_strerror(error));
  }
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> first(found, freeaddrinfo);
  Fd fd(socket(first->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!fd.valid()) return ErrnoError(errno, "cannot listen on {}", address);
  const int on = 1;
  setsockopt(fd.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
  // Early in boot the address may not be up yet.
  setsockopt(fd.get(), IPPROTO_IP, IP_FREEBIND, &on, sizeof(on));
  if (bind(fd.get(), first->ai_addr, first->ai_addrlen) != 0 || listen(fd.get(), SOMAXCONN) != 0) {
    return ErrnoError(errno, "cannot listen on {}", address);
  }
  return std::unique_ptr<HttpServer>(
      new HttpServer(std::move(tls), std::move(handler), std::move(fd)));
}

HttpServer::~HttpServer() {
  const absl::MutexLock lock(&mutex_);
  for (const int connection : connections_) shutdown(connection, SHUT_RDWR);
  while (!connections_.empty()) changed_.Wait(&mutex_);
}

int HttpServer::port() const {
  return ntohs(SocketAddress::OfSelf(socket_.get()).value_or(SocketAddress()).port());
}

void HttpServer::Accept() {
  Fd accepted = AcceptConnection(socket_.get());
  if (!accepted.valid()) return;
  const int connection = accepted.get();
  {
    const absl::MutexLock lock(&mutex_);
    if (connections_.size() >= kMaxConnections) {
      return LogRefusedConnection(Exhausted("HTTP serves {} at a time", kMaxConnections));
    }
    connections_.insert(accepted.Release());
  }
  const Status started = StartDetachedThread("http", [this, connection] {
    const Status served = ServeHttpExchange(connection, tls_, handler_);
    if (!served.ok() && ErrnoOf(served) != ENOTCONN) LogRefusedConnection(served);
    Forget(connection);
  });
  if (started.ok()) return;
  LogRefusedConnection(started);
  Forget(connection);
}

void HttpServer::Forget(int connection) {
  const absl::MutexLock lock(&mutex_);
  close(connection);
  connections_.erase(connection);
  changed_.SignalAll();
}

}  // namespace tracerd::inline metrics
