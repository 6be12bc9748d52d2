#include "daemon/rpc/server.h"

namespace tracerd::inline rpc {
namespace {

constexpr auto kShutdownGrace = std::chrono::seconds(2);
// Up to this many are kept for their users' next commands, even if idle.
constexpr size_t kFewServers = 4;
// Each server may buffer input, and one person may have thousands of uids, so further users share
// one server.
constexpr size_t kMaxServers = 32;
constexpr auto kFurtherUsers = static_cast<uid_t>(-1);

}  // namespace

StatusOr<std::unique_ptr<RpcServer>> RpcServer::Start(Services& services,
                                                      const std::optional<RemoteListener>& remote) {
  std::unique_ptr<RpcServer> server(new RpcServer(services));
  if (remote) {
    ASSIGN_OR_RETURN(server->remote_, GrpcServer::Start(services, remote));
  }
  return server;
}

RpcServer::~RpcServer() {
  const auto deadline = std::chrono::system_clock::now() + kShutdownGrace;
  if (remote_) remote_->ShutDown(deadline);
  for (const auto& [uid, local] : local_) local.server->ShutDown(deadline);
}

StatusOr<ConnectionToken> RpcServer::Adopt(Fd connection, const Caller& caller) {
  const bool has_room = local_.size() < kMaxServers || local_.contains(caller.uid);
  const uid_t user = has_room || caller.has_host_scope() ? caller.uid : kFurtherUsers;
  if (!local_.contains(user)) {
    ASSIGN_OR_RETURN(auto server, GrpcServer::Start(services_, std::nullopt));
    local_[user].server = std::move(server);
  }
  ConnectionToken token = local_[user].token;
  local_[user].server->Adopt(std::move(connection));
  if (local_.size() > kFewServers) {
    std::erase_if(local_, [](const auto& entry) {
      return entry.second.token.use_count() == 1 && !entry.second.server->HasCalls();
    });
  }
  return token;
}

}  // namespace tracerd::inline rpc
