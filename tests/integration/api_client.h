// Calls on the daemon from inside the test, as any user: for requests that tracerctl would not
// send, and for thousands of sessions without a process for each.
#pragma once

#include "client/connection/connection.h"
#include "tests/support/sessions.h"
#include "tracerd/v1/service.pb.h"

namespace tracerd::rig {

// A socket whose peer the daemon sees as `user`.
Fd SocketAs(const User& user, const Daemon& daemon);
std::unique_ptr<Connection> ConnectAs(const User& user, const Daemon& daemon);

// The spec in `toml`, on process `pid` unless that is 0.
v1::SessionSpec SpecOf(const std::string& toml, pid_t pid = 0);

struct OpenStream {
  std::unique_ptr<StreamCall> call;
  v1::Header header;

  // Reads on to the end.
  StatusOr<v1::Summary> Finish() const;
};
// Calls Run or Watch, and waits for the header or the refusal.
StatusOr<OpenStream> OpenSession(Connection& connection, const v1::SessionSpec& spec);
StatusOr<OpenStream> WatchSession(Connection& connection, const std::string& session);

Status StopSession(Connection& connection, const std::string& session);

// The output of tests/integration/api_probe.py, which uses a stock gRPC client.
std::string ProbeApi(const User& user, const Daemon& daemon, const Args& args);

}  // namespace tracerd::rig
