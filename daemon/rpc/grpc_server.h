// One gRPC server: it finds out who each call is from, and runs the registered Method.
#pragma once

#include <chrono>
#include <memory>

#include "daemon/rpc/call.h"

namespace tracerd::inline rpc {

// Mutual TLS on TCP. The three files are read again whenever they change.
struct RemoteListener {
  std::string address;
  std::string cert;
  std::string key;
  std::string ca;
};

class GrpcServer {
 public:
  static StatusOr<std::unique_ptr<GrpcServer>> Start(Services& services,
                                                     const std::optional<RemoteListener>& remote);
  // Cancels the calls, and waits for their handlers.
  virtual ~GrpcServer() = default;

  // Serves an accepted, non-blocking Unix socket.
  virtual void Adopt(Fd connection) = 0;
  // Takes no more calls, and cancels those that have not finished by the deadline.
  virtual void ShutDown(std::chrono::system_clock::time_point deadline) = 0;
  virtual bool HasCalls() const = 0;
  // 0 without a remote listener.
  virtual int port() const = 0;
};

}  // namespace tracerd::inline rpc
