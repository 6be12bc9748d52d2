// A daemon of root's own, for the length of one command.
#pragma once

#include "client/connection/connection.h"

namespace tracerd::inline connection {

// The daemon ends when the connection does, however the client ends; destruction waits for that.
StatusOr<std::unique_ptr<Connection>> StartPrivateDaemon();

bool IsPrivateDaemon(const Connection& connection);

}  // namespace tracerd::inline connection
