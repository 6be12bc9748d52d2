// Accepting connections, for all of the daemon's listeners.
#pragma once

#include "lib/base/fd.h"

namespace tracerd::inline host {

// Returns a non-blocking connection, or an invalid Fd if there is none. When fds or memory run out
// it logs and sleeps, since the socket stays readable and the caller would spin.
Fd AcceptConnection(int socket);

// Logs at most once a second, so that peers cannot flood the log.
void LogRefusedConnection(const Status& why);

}  // namespace tracerd::inline host
