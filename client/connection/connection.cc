#include "client/connection/connection.h"

#include <unistd.h>

#include "client/connection/grpc_connection.h"
#include "client/connection/patience.h"
#include "client/connection/private_daemon.h"
#include "lib/base/open_files.h"
#include "lib/base/unix_socket.h"

namespace tracerd::inline connection {
namespace {

StatusOr<std::unique_ptr<Connection>> ConnectLocal(const Arguments& arguments) {
  const char* from_environment = getenv("TRACERD_SOCKET");
  const std::string named = arguments.Text("socket", from_environment ? from_environment : "");
  const std::string path = named.empty() ? kDefaultSocket : named;
  auto socket = ConnectUnix(path);
  if (socket.ok()) return ConnectionOverSocket(*std::move(socket));
  const int error = ErrnoOf(socket.status());
  if (error != ENOENT && error != ECONNREFUSED) return socket.status();
  if (named.empty() && geteuid() == 0) return StartPrivateDaemon();
  return Failed("no daemon is listening on {}; start one with {}", path,
                named.empty() ? "`sudo systemctl start tracerd`, or `sudo tracerd`"
                              : fmt::format("`sudo tracerd --socket {}`", path));
}

}  // namespace

std::vector<Option> ConnectionOptions() {
  return {{"socket", 0, "PATH",
           "the daemon's socket (default $TRACERD_SOCKET, then /run/tracerd/tracerd.sock)"},
          {"host", 0, "HOST[:PORT],...", "remote daemons, or @FILE with one on each line"},
          {"tls-ca", 0, "FILE", "the authority that signed the daemons' certificates"},
          {"tls-cert", 0, "FILE", "your certificate"},
          {"tls-key", 0, "FILE", "your certificate's key"},
          {"timeout", 0, "TIME",
           "give up on a remote host that owes an answer this long (default 15s)"}};
}

StatusOr<std::vector<std::unique_ptr<Connection>>> ConnectAll(const Arguments& arguments) {
  std::vector<std::unique_ptr<Connection>> connections;
  if (!arguments.Has("host")) {
    ASSIGN_OR_RETURN(connections.emplace_back(), ConnectLocal(arguments));
    return connections;
  }
  if (arguments.Has("socket")) return Invalid("give --socket or --host, not both");
  ASSIGN_OR_RETURN(const std::vector<RemoteHost> hosts, RemoteHosts(arguments));
  ASSIGN_OR_RETURN(const TlsFiles tls, LoadTlsFiles(arguments));
  ASSIGN_OR_RETURN(const uint64_t patience_ns, PatienceNs(arguments));
  // Each host takes a few fds. No command is launched with --host, so none inherits the new limit.
  RaiseOpenFileLimit();
  for (const RemoteHost& host : hosts)
    connections.push_back(ConnectionOverTls(host, tls, patience_ns));
  return connections;
}

StatusOr<std::unique_ptr<Connection>> Connect(const Arguments& arguments) {
  ASSIGN_OR_RETURN(auto connections, ConnectAll(arguments));
  if (connections.size() > 1) return Invalid("this takes one host at a time");
  return std::move(connections.front());
}

}  // namespace tracerd::inline connection
