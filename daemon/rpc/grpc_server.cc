// It uses a completion queue, and not gRPC's callback or synchronous servers: their threads wake
// every few seconds to poll, and an idle daemon must do nothing.
#include "daemon/rpc/grpc_server.h"

#include <grpc/grpc_security_constants.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <grpcpp/server_posix.h>
#include <sys/eventfd.h>

#include "daemon/host/thread.h"
#include "daemon/policy/scope_check.h"
#include "daemon/rpc/generic_call.h"
#include "lib/base/log.h"
#include "lib/base/units.h"

namespace tracerd::inline rpc {
namespace {

constexpr size_t kMaxErrorBytes = 2000;
constexpr size_t kLocalInputBytes = 32 * kMiB;
constexpr size_t kRemoteInputBytes = 256 * kMiB;

StatusOr<Peer> PeerOf(const grpc::GenericServerContext& context, const AccessRules& access) {
  const std::string peer = context.peer();
  // gRPC names an adopted socket "fd:N", and keeps it open while any call on it lives. So N is
  // this call's own socket, however often numbers are reused.
  if (peer.starts_with("fd:")) {
    return access.LocalPeer(ParseInteger<int>(peer.substr(3)).value_or(-1));
  }
  const auto certificate = context.auth_context();
  if (!certificate || !certificate->IsPeerAuthenticated()) {
    return Denied("a remote call needs a client certificate");
  }
  std::vector<std::string> names;
  for (const grpc::string_ref& name : certificate->GetPeerIdentity()) {
    names.emplace_back(name.data(), name.size());
  }
  return access.RemotePeer(names, peer);
}

Status Handle(GenericCall& call, const Peer& peer, Services& services) {
  ASSIGN_OR_RETURN(Caller caller, services.access.Identify(peer));
  const std::string& path = call.context.method();
  const std::vector<Method>& methods = Registered<Method>::All();
  const auto method = std::ranges::find(methods, path, &Method::path);
  if (method == methods.end()) {
    return Unsupported("this daemon has no RPC {}; upgrade it", Printable(path));
  }
  RETURN_IF_ERROR(RequireScope(caller, method->least_scope, path.substr(path.rfind('/') + 1)));
  call.set_caller(std::move(caller));
  return method->handle(call, services);
}

std::shared_ptr<grpc::ServerCredentials> MutualTls(const RemoteListener& remote) {
  constexpr unsigned kRereadSeconds = 2;
  grpc::experimental::TlsServerCredentialsOptions options(
      std::make_shared<grpc::experimental::FileWatcherCertificateProvider>(
          remote.key, remote.cert, remote.ca, kRereadSeconds));
  options.watch_root_certs();
  options.watch_identity_key_cert_pairs();
  options.set_cert_request_type(GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  return grpc::experimental::TlsServerCredentials(options);
}

void AddRemoteArguments(grpc::ServerBuilder& builder) {
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, 10'000);
  // The timeout is long, since a client that is stopped or paged cannot answer a ping.
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 30'000);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 90'000);
}

// gRPC ends the process if it cannot open its pollers.
Status CheckRoomForPollers() {
  Fd spares[8];
  for (Fd& spare : spares) {
    spare.Reset(eventfd(0, EFD_CLOEXEC));
    if (!spare.valid()) return ErrnoError(errno, "cannot start gRPC");
  }
  return OkStatus();
}

class QueueServer : public GrpcServer {
 public:
  explicit QueueServer(Services& services) : services_(services) {}

  Status Start(const std::optional<RemoteListener>& remote) {
    static std::once_flag logging;
    std::call_once(logging, gpr_set_log_function, [](gpr_log_func_args* entry) {
      Log(LogLevel::kWarning, "gRPC: {}", entry->message);
    });
    grpc::ServerBuilder builder;
    builder.RegisterAsyncGenericService(&service_);
    // gRPC applies this limit only once it has buffered, and inflated, the whole request. So the
    // quota bounds the buffering, and ParseRequest inflates.
    builder.SetMaxReceiveMessageSize(kMaxRequestBytes);
    builder.SetResourceQuota(
        grpc::ResourceQuota().Resize(remote ? kRemoteInputBytes : kLocalInputBytes));
    builder.AddChannelArgument(GRPC_ARG_ENABLE_PER_MESSAGE_DECOMPRESSION, 0);
    builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, 256);
    builder.AddChannelArgument(GRPC_ARG_HTTP2_BDP_PROBE, 0);
    builder.AddChannelArgument(GRPC_ARG_ENABLE_CHANNELZ, 0);
    builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
    builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 5'000);
    if (remote) {
      builder.AddListeningPort(remote->address, MutualTls(*remote), &port_);
      AddRemoteArguments(builder);
    }
    queue_ = builder.AddCompletionQueue();
    server_ = builder.BuildAndStart();
    if (!server_)
      return Failed("cannot listen on {}; is it in use?", remote ? remote->address : "");
    ASSIGN_OR_RETURN(thread_, StartThread("rpc", [this] { RunCompletions(); }));
    AwaitCall();
    return OkStatus();
  }

  ~QueueServer() override {
    ShutDown(std::chrono::system_clock::now());
    {
      std::unique_lock lock(mutex_);
      changed_.wait(lock, [this] { return calls_ == 0; });
    }
    queue_->Shutdown();
    thread_.joinable() ? thread_.join() : RunCompletions();
    server_.reset();
  }

  void Adopt(Fd connection) override {
    grpc::AddInsecureChannelFromFd(server_.get(), connection.Release());
  }

  void ShutDown(std::chrono::system_clock::time_point deadline) final {
    if (server_) server_->Shutdown(deadline);
  }

  bool HasCalls() const override {
    const std::lock_guard lock(mutex_);
    // One pending call object always waits for the next request.
    return calls_ > 1;
  }

  int port() const override { return port_; }

 private:
  void RunCompletions() {
    void* tag = nullptr;
    for (bool ok = false; queue_->Next(&tag, &ok);) {
      // A copy, since a completion may delete the call that holds it.
      const Completion completion = *static_cast<Completion*>(tag);
      completion(ok);
    }
  }

  void AwaitCall() {
    auto* call = new GenericCall;
    call->on_arrived = [this, call](bool ok) {
      if (!ok) return Delete(call);
      AwaitCall();
      if (const Status status = Dispatch(*call); !status.ok()) Finish(*call, status);
    };
    call->on_finished = [this, call](bool) {
      if (--call->completions_left == 0) Delete(call);
    };
    call->on_done = [call](bool ok) {
      call->MarkDone();
      Completion(call->on_finished)(ok);
    };
    {
      const std::lock_guard lock(mutex_);
      ++calls_;
    }
    call->context.AsyncNotifyWhenDone(&call->on_done);
    service_.RequestCall(&call->context, &call->stream, queue_.get(), queue_.get(),
                         &call->on_arrived);
  }

  // Runs on the queue's thread, so it must not block: that would stall every stream of this server.
  Status Dispatch(GenericCall& call) {
    ASSIGN_OR_RETURN(const Peer peer, PeerOf(call.context, services_.access));
    ASSIGN_OR_RETURN(call.allowance,
                     services_.quotas.Acquire(peer.presumed, Resource::kConnections, 1));
    return StartDetachedThread(
        "call", [this, &call, peer] { Finish(call, Handle(call, peer, services_)); });
  }

  // The call may be deleted before this returns.
  static void Finish(GenericCall& call, const Status& status) {
    call.OnCancel(nullptr);
    // A longer message would go over the client's limit on metadata, and be lost altogether.
    const std::string message = MessageOf(status).substr(0, kMaxErrorBytes);
    // These codes come from a failed symbol helper here, but a client would read them as a broken
    // connection.
    const bool misleads = absl::IsUnavailable(status) || absl::IsDeadlineExceeded(status);
    const auto code =
        misleads ? grpc::FAILED_PRECONDITION : static_cast<grpc::StatusCode>(status.code());
    call.stream.Finish({code, message}, &call.on_finished);
  }

  void Delete(GenericCall* call) {
    delete call;
    const std::lock_guard lock(mutex_);
    --calls_;
    changed_.notify_all();
  }

  Services& services_;
  grpc::AsyncGenericService service_;
  std::unique_ptr<grpc::ServerCompletionQueue> queue_;
  std::unique_ptr<grpc::Server> server_;
  int port_ = 0;
  std::thread thread_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  size_t calls_ = 0;
};

}  // namespace

StatusOr<std::unique_ptr<GrpcServer>> GrpcServer::Start(
    Services& services, const std::optional<RemoteListener>& remote) {
  RETURN_IF_ERROR(CheckRoomForPollers());
  auto server = std::make_unique<QueueServer>(services);
  RETURN_IF_ERROR(server->Start(remote));
  return server;
}

}  // namespace tracerd::inline rpc
