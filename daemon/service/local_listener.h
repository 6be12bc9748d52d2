// The daemon's Unix socket. The daemon accepts connections itself, since gRPC neither reads a
// peer's credentials nor takes a socket from systemd.
#pragma once

#include <map>
#include <memory>

#include "daemon/rpc/server.h"

namespace tracerd::inline service {

class LocalListener {
 public:
  // Takes the socket that systemd passed, if any; else it makes `path`, and later removes it.
  static StatusOr<std::unique_ptr<LocalListener>> Open(const std::string& path);
  // For a private daemon, which serves this one connection.
  static StatusOr<std::unique_ptr<LocalListener>> ForConnection(Fd connection);
  ~LocalListener();

  // Readable when Serve has work.
  int fd() const { return epoll_.get(); }
  using Adopt = std::function<StatusOr<ConnectionToken>(Fd, const Caller&)>;
  void Serve(Services& services, const Adopt& adopt);
  bool has_connections() const { return !connections_.empty(); }
  // No connection is open, and none can come.
  bool exhausted() const { return !socket_.valid() && !given_.valid() && connections_.empty(); }

 private:
  // gRPC does not say when it closes a socket, so a duplicate is watched for the hang-up.
  struct Connection {
    Fd duplicate;
    Allowance allowance;
    ConnectionToken token;
  };

  LocalListener() = default;
  Status Watch(int fd, uint32_t events);
  Status Admit(Fd connection, Services& services, const Adopt& adopt);

  Fd epoll_;
  Fd socket_;
  Fd given_;
  std::string owned_path_;
  std::map<int, Connection> connections_;
};

}  // namespace tracerd::inline service
