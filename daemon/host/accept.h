// What the daemon's listeners share.
#pragma once

#include "lib/base/fd.h"

namespace tracerd::inline host {

// A non-blocking connection, or an invalid Fd if there is none. Out of fds or memory it logs that
// and pauses, since the socket stays readable and nothing announces that there is room again.
Fd AcceptConnection(int socket);

// At most once a second, since peers choose how often it happens.
void LogRefusedConnection(const Status& why);

}  // namespace tracerd::inline host
