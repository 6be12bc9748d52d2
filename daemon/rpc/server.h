// Serves the API with one gRPC server for the remote listener, and one for each local user. A gRPC
// server over its memory quota cancels arbitrary calls, so separate servers keep one user from
// cancelling another's.
#pragma once

#include <map>
#include <memory>

#include "daemon/rpc/grpc_server.h"

namespace tracerd::inline rpc {

// To be held for as long as its connection is open, since gRPC does not say when one closes.
using ConnectionToken = std::shared_ptr<const void>;

class RpcServer {
 public:
  static StatusOr<std::unique_ptr<RpcServer>> Start(Services& services,
                                                    const std::optional<RemoteListener>& remote);
  // Gives calls a moment to finish, then cancels them.
  ~RpcServer();

  // Serves an accepted, non-blocking Unix socket of that caller's.
  StatusOr<ConnectionToken> Adopt(Fd connection, const Caller& caller);
  // 0 without a remote listener.
  int remote_port() const { return remote_ ? remote_->port() : 0; }

 private:
  struct Local {
    std::unique_ptr<GrpcServer> server;
    ConnectionToken token = std::make_shared<char>();
  };

  explicit RpcServer(Services& services) : services_(services) {}

  Services& services_;
  std::unique_ptr<GrpcServer> remote_;
  std::map<uid_t, Local> local_;
};

}  // namespace tracerd::inline rpc
