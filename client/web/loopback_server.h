// An HTTP server that only this machine can reach, with a thread for each connection.
#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <set>
#include <string>

#include "lib/base/fd.h"
#include "lib/http/http_exchange.h"

namespace tracerd::inline web {

class LoopbackServer {
 public:
  // `address` is "HOST:PORT". Port 0 takes any that is free.
  static StatusOr<std::unique_ptr<LoopbackServer>> Listen(const std::string& address);

  // With the port that it got.
  const std::string& address() const { return address_; }

  // Returns once `stop_fd` is readable or the deadline has passed, and every handler has returned.
  Status Serve(const HttpHandler& handler, int stop_fd, uint64_t deadline_ns);

 private:
  LoopbackServer(Fd socket, std::string address)
      : socket_(std::move(socket)), address_(std::move(address)) {}

  // False if there is no room for another connection now.
  bool Accept(const HttpHandler& handler);
  void Forget(int connection);

  const Fd socket_;
  const std::string address_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::set<int> connections_;
};

}  // namespace tracerd::inline web
