// The two kinds of Connection. Only this part of the client knows gRPC.
#pragma once

#include "client/connection/connection.h"
#include "client/connection/tls.h"
#include "lib/base/fd.h"

namespace tracerd::inline connection {

std::unique_ptr<Connection> ConnectionOverSocket(Fd socket);
// Connects lazily, at the first call, so that many hosts connect in parallel.
std::unique_ptr<Connection> ConnectionOverTls(const RemoteHost& host, const TlsFiles& tls,
                                              uint64_t timeout_ns);

}  // namespace tracerd::inline connection
