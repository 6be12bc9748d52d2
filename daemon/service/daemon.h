// The running daemon: it wires the parts together, and serves until it is told to stop.
#pragma once

#include <string>

#include "daemon/service/config.h"
#include "lib/base/fd.h"
#include "tracerd/config.pb.h"

namespace tracerd::inline service {

struct DaemonOptions {
  // Read again on SIGHUP. Empty: the default file, if there is one.
  std::string config_file;
  // Overrides the config's socket.
  std::string socket;
  // A private daemon has no config and no socket, and ends when this connection does.
  int private_connection = -1;
};

StatusOr<config::Config> ConfigFor(const DaemonOptions& options,
                                   AccessNames names = AccessNames::kMayBeUnknown);

// Removes what dead daemons left in the kernel, and logs each thing.
Status Sweep();

Status RunDaemon(const DaemonOptions& options);

}  // namespace tracerd::inline service
