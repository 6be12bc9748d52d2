// The HTTP listener: a bounded number of connections, each with a thread for as long as it lasts.
#pragma once

#include <absl/synchronization/mutex.h>

#include <memory>
#include <set>
#include <string>

#include "lib/base/fd.h"
#include "lib/http/http_exchange.h"

namespace tracerd::inline metrics {

class HttpServer {
 public:
  // `handler` runs on the connection's own thread.
  static StatusOr<std::unique_ptr<HttpServer>> Listen(const std::string& address, TlsPaths tls,
                                                      HttpHandler handler);
  ~HttpServer();

  // Call Accept when it is readable.
  int fd() const { return socket_.get(); }
  void Accept();
  int port() const;

 private:
  HttpServer(TlsPaths tls, HttpHandler handler, Fd socket)
      : tls_(std::move(tls)), handler_(std::move(handler)), socket_(std::move(socket)) {}
  void Forget(int connection);

  const TlsPaths tls_;
  const HttpHandler handler_;
  const Fd socket_;
  absl::Mutex mutex_;
  absl::CondVar changed_;
  std::set<int> connections_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tracerd::inline metrics
