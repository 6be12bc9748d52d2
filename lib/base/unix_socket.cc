#include "lib/base/unix_socket.h"

#include <sys/socket.h>
#include <sys/un.h>

namespace tracerd::inline base {
namespace {

using Attach = int (*)(int, const sockaddr*, socklen_t);

StatusOr<Fd> OpenSocket(const std::string& path, Attach attach, std::string_view verb) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.empty() || path.size() >= sizeof(address.sun_path)) {
    return Invalid("a socket's path must have from 1 to {} bytes: {}", sizeof(address.sun_path) - 1,
                   path);
  }
  path.copy(address.sun_path, path.size());
  Fd fd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (!fd.valid() ||
      attach(fd.get(), reinterpret_cast<sockaddr*>(&address), sizeof(address)) != 0 ||
      fcntl(fd.get(), F_SETFL, O_NONBLOCK) != 0) {
    return ErrnoError(errno, "cannot {} {}", verb, path);
  }
  return fd;
}

}  // namespace

StatusOr<Fd> ConnectUnix(const std::string& path) {
  return OpenSocket(path, connect, "connect to");
}

StatusOr<Fd> ListenUnix(const std::string& path) {
  ASSIGN_OR_RETURN(Fd fd, OpenSocket(path, bind, "listen on"));
  if (listen(fd.get(), SOMAXCONN) != 0) return ErrnoError(errno, "cannot listen on {}", path);
  return fd;
}

}  // namespace tracerd::inline base
