#include "client/connection/grpc_connection.h"

#include <grpc/grpc.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/create_channel_posix.h>
#include <grpcpp/generic/generic_stub.h>

#include <functional>

#include "lib/base/clock.h"

namespace tracerd::inline connection {
namespace {

// Puts gRPC's account of a broken connection into the user's terms.
using Explain = std::function<Status(const std::string& message, bool answered)>;

void StartGrpc() {
  // The extra reference is never dropped: a full shutdown would only slow the exit.
  static const bool started = [] {
    if (getenv("GRPC_VERBOSITY") == nullptr) gpr_set_log_function([](gpr_log_func_args*) {});
    grpc_init();
    return true;
  }();
  static_cast<void>(started);
}

class GrpcCall : public StreamCall {
 public:
  GrpcCall(grpc::GenericStub& stub, std::string_view method, std::string request,
           const Explain& explain, uint64_t timeout_ns)
      : explain_(explain), request_(std::move(request)) {
    if (timeout_ns != 0) {
      context_.set_deadline(std::chrono::system_clock::now() +
                            std::chrono::nanoseconds(timeout_ns));
    }
    stream_ = stub.PrepareCall(&context_, "/tracerd.v1.Tracer/" + std::string(method), &queue_);
  }

  ~GrpcCall() override {
    if (started_ && !finished_) {
      context_.TryCancel();
      End();
    }
    queue_.Shutdown();
    while (Await()) {
    }
  }

  bool Read(std::string& message) override {
    if (!std::exchange(started_, true) && !Start()) return false;
    grpc::ByteBuffer buffer;
    stream_->Read(&buffer, this);
    std::vector<grpc::Slice> slices;
    if (!Await() || !buffer.Dump(&slices).ok()) return false;
    message.clear();
    for (const grpc::Slice& slice : slices)
      message.append(reinterpret_cast<const char*>(slice.begin()), slice.size());
    return answered_ = true;
  }

  Status Finish() override {
    const grpc::Status status = End();
    if (status.error_code() == grpc::UNAVAILABLE)
      return explain_(status.error_message(), answered_);
    if (status.error_code() == grpc::DEADLINE_EXCEEDED)
      return Failed("no answer in time; --timeout allows longer");
    return {static_cast<absl::StatusCode>(status.error_code()), status.error_message()};
  }

  void Cancel() override { context_.TryCancel(); }

 private:
  bool Start() {
    stream_->StartCall(this);
    if (!Await()) return false;
    const grpc::Slice bytes(request_);
    stream_->WriteLast(grpc::ByteBuffer(&bytes, 1), {}, this);
    Await();
    return true;
  }

  grpc::Status End() {
    grpc::Status status;
    stream_->Finish(&status, this);
    Await();
    finished_ = true;
    return status;
  }

  bool Await() {
    void* tag = nullptr;
    bool ok = false;
    return queue_.Next(&tag, &ok) && ok;
  }

  const Explain& explain_;
  std::string request_;
  grpc::CompletionQueue queue_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> stream_;
  bool started_ = false;
  bool answered_ = false;
  bool finished_ = false;
};

class GrpcConnection : public Connection {
 public:
  GrpcConnection(std::shared_ptr<grpc::Channel> channel, std::string host, Explain explain,
                 uint64_t timeout_ns)
      : stub_(std::move(channel)),
        host_(std::move(host)),
        explain_(std::move(explain)),
        timeout_ns_(timeout_ns) {}

  Status Call(std::string_view method, const google::protobuf::Message& request,
              google::protobuf::Message& response) override {
    GrpcCall call(stub_, method, request.SerializeAsString(), explain_, timeout_ns_);
    std::string bytes;
    call.Read(bytes);
    RETURN_IF_ERROR(call.Finish());
    return response.ParseFromString(bytes) ? OkStatus()
                                           : Corrupt("the daemon's answer does not parse");
  }

  std::unique_ptr<StreamCall> Stream(std::string_view method,
                                     const google::protobuf::Message& request) override {
    return std::make_unique<GrpcCall>(stub_, method, request.SerializeAsString(), explain_, 0);
  }

  const std::string& host() const override { return host_; }

 private:
  grpc::GenericStub stub_;
  std::string host_;
  Explain explain_;
  uint64_t timeout_ns_;
};

grpc::ChannelArguments CommonArguments() {
  StartGrpc();
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_CHANNELZ, 0);
  return arguments;
}

}  // namespace

std::unique_ptr<Connection> ConnectionOverSocket(Fd socket) {
  grpc::ChannelArguments arguments = CommonArguments();
  // A local socket needs no growing flow-control window, which would only hide a backlog.
  arguments.SetInt(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  const auto explain = [](const std::string& /*message*/, bool answered) {
    return Failed("the daemon closed the connection; {}",
                  answered ? "it may have crashed, and its log says more"
                           : "it has stopped, or you are over its limit on connections");
  };
  return std::make_unique<GrpcConnection>(
      grpc::CreateCustomInsecureChannelFromFd("tracerd", socket.Release(), arguments), "", explain,
      0);
}

std::unique_ptr<Connection> ConnectionOverTls(const RemoteHost& host, const TlsFiles& tls,
                                              uint64_t timeout_ns) {
  grpc::ChannelArguments arguments = CommonArguments();
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 10'000);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 20'000);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  const auto explain = [host, tls](const std::string& /*message*/, bool answered) {
    return answered ? Failed("the connection was cut") : ExplainFailedConnection(host, tls);
  };
  const auto credentials = grpc::SslCredentials({tls.ca_pem, tls.key_pem, tls.cert_pem});
  return std::make_unique<GrpcConnection>(
      grpc::CreateCustomChannel("dns:///" + host.address(), credentials, arguments), host.label,
      explain, timeout_ns);
}

}  // namespace tracerd::inline connection
