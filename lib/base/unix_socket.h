// Unix stream sockets, by path.
#pragma once

#include <string>

#include "lib/base/fd.h"

namespace tracerd::inline base {

inline constexpr char kDefaultSocket[] = "/run/tracerd/tracerd.sock";

// Both give a non-blocking socket.
StatusOr<Fd> ConnectUnix(const std::string& path);
StatusOr<Fd> ListenUnix(const std::string& path);

}  // namespace tracerd::inline base
