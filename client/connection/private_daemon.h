// Starts a daemon that serves only this command. For root, when no daemon is running.
#pragma once

#include "client/connection/connection.h"

namespace tracerd::inline connection {

// The daemon ends when the connection does, however the client ends; destruction waits for that.
StatusOr<std::unique_ptr<Connection>> StartPrivateDaemon();

bool IsPrivateDaemon(const Connection& connection);

}  // namespace tracerd::inline connection
