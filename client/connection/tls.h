// Remote hosts, the client's certificate, and why a connection to one of them failed.
#pragma once

#include <string>
#include <vector>

#include "client/cli/arguments.h"

namespace tracerd::inline connection {

struct RemoteHost {
  // As the user wrote it.
  std::string label;
  std::string name;
  uint16_t port;

  std::string address() const {
    return name.find(':') == std::string::npos ? fmt::format("{}:{}", name, port)
                                               : fmt::format("[{}]:{}", name, port);
  }
};

// From --host: HOST[:PORT],... or @FILE, with one on each line.
StatusOr<std::vector<RemoteHost>> RemoteHosts(const Arguments& arguments);

struct TlsFiles {
  std::string ca;
  std::string cert;
  std::string key;
  std::string ca_pem;
  std::string cert_pem;
  std::string key_pem;
};

// From the options, else from the client's config. Refuses files that cannot work.
StatusOr<TlsFiles> LoadTlsFiles(const Arguments& arguments);

// gRPC says only that a connection failed, so this tries the handshake again to learn why.
Status ExplainFailedConnection(const RemoteHost& host, const TlsFiles& tls);

}  // namespace tracerd::inline connection
