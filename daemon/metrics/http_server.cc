#include "daemon/metrics/http_server.h"

#include <netdb.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <unistd.h>

#include "daemon/host/accept.h"
#include "daemon/host/thread.h"
#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/base/tls_context.h"

namespace tracerd {
namespace {

constexpr size_t kMostConnections = 32;
constexpr size_t kLongestHead = 8192;
// For the whole request, and again for the whole response, so that a trickle holds no slot.
constexpr uint64_t kPatienceNs = 10 * kSecond;

// A non-blocking socket, with or without TLS.
class Wire {
 public:
  explicit Wire(int fd) : fd_(fd) {}

  bool StartTls(const HttpServer::Options& options) {
    const auto [fault, context] =
        LoadTls(TLS_server_method(), {options.cert, options.key, options.ca});
    if (fault != LoadedTls::kNoFault) {
      const std::string_view key = fault == LoadedTls::kCert  ? "cert"
                                   : fault == LoadedTls::kKey ? "key"
                                                              : "ca";
      LogRefusedConnection(
          Failed("http.{} is no longer usable; `tracerd --check-config` says why", key));
      return false;
    }
    SSL_CTX_set_num_tickets(context.get(), 0);
    tls_.reset(SSL_new(context.get()));
    SSL_set_fd(tls_.get(), fd_);
    return Retry(POLLIN, [this] { return SSL_accept(tls_.get()); }) > 0;
  }

  // Up to the empty line, or empty if that did not come.
  std::string ReadHead() {
    std::string head;
    char bytes[1024];
    while (head.find("\r\n\r\n") == std::string::npos && head.find("\n\n") == std::string::npos) {
      const int size = Retry(POLLIN, [&] {
        return tls_ ? SSL_read(tls_.get(), bytes, sizeof(bytes))
                    : static_cast<int>(read(fd_, bytes, sizeof(bytes)));
      });
      if (size <= 0 || head.append(bytes, size).size() > kLongestHead) return "";
    }
    return head;
  }

  void Write(std::string_view bytes) {
    deadline_ns_ = NowNs() + kPatienceNs;
    while (!bytes.empty()) {
      const int wanted = static_cast<int>(std::min<size_t>(bytes.size(), 1 << 20));
      const int size = Retry(POLLOUT, [&] {
        return tls_ ? SSL_write(tls_.get(), bytes.data(), wanted)
                    : static_cast<int>(write(fd_, bytes.data(), wanted));
      });
      if (size <= 0) return;
      bytes.remove_prefix(size);
    }
    if (tls_) SSL_shutdown(tls_.get());
  }

 private:
  int Retry(int16_t events, const std::function<int()>& operation) {
    while (true) {
      const int result = operation();
      if (result > 0) return result;
      const int want = tls_ ? SSL_get_error(tls_.get(), result) : 0;
      if (tls_ ? want != SSL_ERROR_WANT_READ && want != SSL_ERROR_WANT_WRITE
               : result == 0 || errno != EAGAIN)
        return 0;
      if (tls_) events = want == SSL_ERROR_WANT_READ ? POLLIN : POLLOUT;
      pollfd ready{.fd = fd_, .events = events};
      if (NowNs() >= deadline_ns_ || poll(&ready, 1, TimeoutMs(deadline_ns_)) <= 0) return 0;
    }
  }

  int fd_;
  uint64_t deadline_ns_ = NowNs() + kPatienceNs;
  std::unique_ptr<SSL, decltype(&SSL_free)> tls_{nullptr, SSL_free};
};

StatusOr<HttpResponse> Answer(std::string_view head, int connection,
                              const HttpServer::Handler& handler) {
  ASSIGN_OR_RETURN(HttpRequest request, ParseHttpRequest(head));
  request.wait_until = [connection](uint64_t deadline_ns) {
    pollfd gone{.fd = connection, .events = POLLRDHUP};
    return poll(&gone, 1, TimeoutMs(deadline_ns)) == 0;
  };
  return handler(request);
}

std::string_view StatusLine(const Status& status) {
  switch (status.code()) {
    case absl::StatusCode::kOk:
      return "200 OK";
    case absl::StatusCode::kInvalidArgument:
      return "400 Bad Request";
    case absl::StatusCode::kNotFound:
      return "404 Not Found";
    case absl::StatusCode::kUnimplemented:
      return "501 Not Implemented";
    default:
      return "503 Service Unavailable";
  }
}

}  // namespace

StatusOr<HttpRequest> ParseHttpRequest(std::string_view head) {
  const std::vector<std::string_view> words = Words(head.substr(0, head.find('\n')));
  if (words.size() != 3 || !words[2].starts_with("HTTP/1."))
    return Invalid("this is not an HTTP request");
  if (words[0] != "GET") return Unsupported("only GET is served");
  const size_t mark = words[1].find('?');
  HttpRequest request{.path = std::string(words[1].substr(0, mark))};
  // No value that means anything here needs escaping.
  for (const std::string_view pair :
       Split(mark == std::string_view::npos ? "" : words[1].substr(mark + 1), '&')) {
    const size_t equals = pair.find('=');
    request.query[std::string(pair.substr(0, equals))] =
        equals == std::string_view::npos ? "" : pair.substr(equals + 1);
  }
  return request;
}

StatusOr<std::unique_ptr<HttpServer>> HttpServer::Listen(Options options, Handler handler) {
  const size_t colon = options.address.rfind(':');
  std::string host = options.address.substr(0, colon);
  if (host.starts_with('[')) host = host.substr(1, host.size() - 2);
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error =
          getaddrinfo(host.c_str(), options.address.c_str() + colon + 1, &hints, &found)) {
    return Failed("cannot listen on {}: {}", options.address, gai_strerror(error));
  }
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> address(found, freeaddrinfo);
  Fd fd(socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!fd.valid()) return ErrnoError(errno, "cannot listen on {}", options.address);
  const int on = 1;
  setsockopt(fd.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
  // Early in boot the address may not be up yet.
  setsockopt(fd.get(), IPPROTO_IP, IP_FREEBIND, &on, sizeof(on));
  if (bind(fd.get(), address->ai_addr, address->ai_addrlen) != 0 ||
      listen(fd.get(), SOMAXCONN) != 0) {
    return ErrnoError(errno, "cannot listen on {}", options.address);
  }
  return std::unique_ptr<HttpServer>(
      new HttpServer(std::move(options), std::move(handler), std::move(fd)));
}

HttpServer::~HttpServer() {
  const absl::MutexLock lock(&mutex_);
  for (const int connection : connections_) shutdown(connection, SHUT_RDWR);
  while (!connections_.empty()) changed_.Wait(&mutex_);
}

int HttpServer::port() const {
  // The port is in the same place for IPv4 and IPv6.
  sockaddr_in6 address{};
  socklen_t size = sizeof(address);
  getsockname(socket_.get(), reinterpret_cast<sockaddr*>(&address), &size);
  return ntohs(address.sin6_port);
}

void HttpServer::Accept() {
  Fd accepted = AcceptConnection(socket_.get());
  if (!accepted.valid()) return;
  const int connection = accepted.get();
  {
    const absl::MutexLock lock(&mutex_);
    if (connections_.size() >= kMostConnections) {
      return LogRefusedConnection(Exhausted("HTTP serves {} at a time", kMostConnections));
    }
    connections_.insert(accepted.Release());
  }
  const Status started = StartDetachedThread("http", [this, connection] {
    Serve(connection);
    // Else OpenSSL would tidy up as the thread ends, which may be while the process exits.
    OPENSSL_thread_stop();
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

void HttpServer::Serve(int connection) const {
  Wire wire(connection);
  if (!options_.cert.empty() && !wire.StartTls(options_)) return;
  StatusOr<HttpResponse> response = Answer(wire.ReadHead(), connection, handler_);
  const Status status = response.status();
  if (!status.ok())
    response = HttpResponse{"text/plain; charset=utf-8", Printable(MessageOf(status)) + "\n"};
  wire.Write(fmt::format(
      "HTTP/1.1 {}\r\nContent-Type: {}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{}",
      StatusLine(status), response->content_type, response->body.size(), response->body));
}

}  // namespace tracerd
