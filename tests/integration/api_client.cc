#include "tests/integration/api_client.h"

#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "client/connection/grpc_connection.h"
#include "lib/base/unix_socket.h"
#include "lib/spec/toml.h"

namespace tracerd::rig {
namespace {

StatusOr<OpenStream> AwaitHeader(std::unique_ptr<StreamCall> call) {
  std::string bytes;
  if (!call->Read(bytes)) {
    RETURN_IF_ERROR(call->Finish());
    return Corrupt("the stream is empty");
  }
  v1::StreamMessage message;
  if (!message.ParseFromString(bytes) || !message.has_header()) return Corrupt("no header");
  return OpenStream{std::move(call), message.header()};
}

}  // namespace

Fd SocketAs(const User& user, const Daemon& daemon) {
  StatusOr<Fd> socket;
  // Unlike glibc's wrappers, the system calls change only the thread that makes them.
  std::thread([&] {
    EXPECT_EQ(syscall(SYS_setgroups, user.groups.size(), user.groups.data()), 0);
    EXPECT_EQ(syscall(SYS_setresgid, -1, user.uid, -1), 0);
    EXPECT_EQ(syscall(SYS_setresuid, -1, user.uid, -1), 0);
    socket = ConnectUnix(daemon.socket());
  }).join();
  // A change of ids clears this for the whole process.
  prctl(PR_SET_DUMPABLE, 1);
  EXPECT_EQ(socket.status(), OkStatus());
  return std::move(socket).value();
}

std::unique_ptr<Connection> ConnectAs(const User& user, const Daemon& daemon) {
  return ConnectionOverSocket(SocketAs(user, daemon));
}

v1::SessionSpec SpecOf(const std::string& toml, pid_t pid) {
  v1::SessionSpec spec;
  EXPECT_EQ(ParseToml(toml, "spec", spec).status(), OkStatus()) << toml;
  if (pid != 0) spec.mutable_target()->add_pids(pid);
  return spec;
}

StatusOr<v1::Summary> OpenStream::Finish() const {
  v1::StreamMessage message;
  for (std::string bytes; call->Read(bytes);) message.ParseFromString(bytes);
  RETURN_IF_ERROR(call->Finish());
  if (!message.has_summary()) return Corrupt("no summary");
  return message.summary();
}

StatusOr<OpenStream> OpenSession(Connection& connection, const v1::SessionSpec& spec) {
  v1::RunRequest request;
  *request.mutable_spec() = spec;
  return AwaitHeader(connection.Stream("Run", request));
}

StatusOr<OpenStream> WatchSession(Connection& connection, const std::string& session) {
  v1::WatchRequest request;
  request.set_session(session);
  return AwaitHeader(connection.Stream("Watch", request));
}

Status StopSession(Connection& connection, const std::string& session) {
  v1::ControlRequest request;
  request.set_session(session);
  request.set_action(v1::ControlRequest::STOP);
  request.set_disposal(v1::ControlRequest::DISCARD);
  v1::ControlResponse response;
  return connection.Call("Control", request, response);
}

std::string ProbeApi(const User& user, const Daemon& daemon, const Args& args) {
  // On stdin, since a plain user may be unable to reach the checkout.
  const Outcome outcome =
      RunProgram(Args{"/usr/bin/python3", "-", daemon.socket()} + args,
                 {.user = user, .input = Contents(SourcePath("tests/integration/api_probe.py"))});
  EXPECT_EQ(outcome.status, 0) << outcome;
  return outcome.out;
}

}  // namespace tracerd::rig
