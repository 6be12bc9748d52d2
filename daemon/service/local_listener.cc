#include "daemon/service/local_listener.h"

#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>

#include <filesystem>

#include "daemon/host/accept.h"
#include "lib/base/unix_socket.h"

namespace tracerd::inline service {
namespace {

Status ClearPath(const std::string& path) {
  std::error_code ignored;
  std::filesystem::create_directories(std::filesystem::path(path).parent_path(), ignored);
  struct stat info{};
  if (lstat(path.c_str(), &info) != 0) return OkStatus();
  if (!S_ISSOCK(info.st_mode)) return Failed("{} exists and is not a socket", path);
  if (ConnectUnix(path).ok()) {
    return Failed("a daemon is listening on {} already; stop it, or give another --socket", path);
  }
  unlink(path.c_str());
  return OkStatus();
}

}  // namespace

StatusOr<std::unique_ptr<LocalListener>> LocalListener::Open(const std::string& path) {
  std::unique_ptr<LocalListener> listener(new LocalListener);
  if (sd_listen_fds(/*unset_environment=*/1) > 0) {
    if (sd_is_socket_unix(SD_LISTEN_FDS_START, SOCK_STREAM, 1, nullptr, 0) <= 0) {
      return Failed("the socket from systemd must be a listening Unix stream socket");
    }
    listener->socket_.Reset(SD_LISTEN_FDS_START);
    fcntl(SD_LISTEN_FDS_START, F_SETFL, O_NONBLOCK);
  } else {
    RETURN_IF_ERROR(ClearPath(path));
    // Anyone may connect, from the first moment: the scope decides what they may do.
    const mode_t mask = umask(0111);
    auto socket = ListenUnix(path);
    umask(mask);
    ASSIGN_OR_RETURN(listener->socket_, std::move(socket));
    listener->owned_path_ = path;
  }
  RETURN_IF_ERROR(listener->Watch(listener->socket_.get(), EPOLLIN));
  return listener;
}

StatusOr<std::unique_ptr<LocalListener>> LocalListener::ForConnection(Fd connection) {
  std::unique_ptr<LocalListener> listener(new LocalListener);
  if (fcntl(connection.get(), F_SETFD, FD_CLOEXEC) != 0 ||
      fcntl(connection.get(), F_SETFL, O_NONBLOCK) != 0) {
    return ErrnoError(errno, "cannot use the connection");
  }
  listener->given_ = std::move(connection);
  return listener;
}

LocalListener::~LocalListener() {
  if (!owned_path_.empty()) unlink(owned_path_.c_str());
}

Status LocalListener::Watch(int fd, uint32_t events) {
  if (!epoll_.valid()) epoll_.Reset(epoll_create1(EPOLL_CLOEXEC));
  epoll_event event{.events = events, .data = {.fd = fd}};
  if (epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd, &event) != 0) {
    return ErrnoError(errno, "cannot watch a socket");
  }
  return OkStatus();
}

Status LocalListener::Admit(Fd connection, Services& services, const Adopt& adopt) {
  ASSIGN_OR_RETURN(const Peer peer, services.access.LocalPeer(connection.get()));
  const Caller& caller = peer.presumed;
  auto allowance = services.quotas.Acquire(caller, Resource::kConnections, 1);
  if (!allowance.ok()) return WithContext(allowance.status(), caller.name);
  ASSIGN_OR_RETURN(Fd duplicate, Duplicate(connection.get()));
  const int key = duplicate.get();
  RETURN_IF_ERROR(Watch(key, EPOLLRDHUP));
  connections_[key] = {std::move(duplicate), *std::move(allowance)};
  const StatusOr<ConnectionToken> token = adopt(std::move(connection), caller);
  // Else the duplicate would keep the peer waiting for an answer.
  if (!token.ok()) shutdown(key, SHUT_RDWR);
  connections_[key].token = token.value_or(nullptr);
  return token.status();
}

void LocalListener::Serve(Services& services, const Adopt& adopt) {
  Status status;
  if (given_.valid()) status = Admit(std::move(given_), services, adopt);
  epoll_event events[64];
  const int count = epoll_wait(epoll_.get(), events, std::size(events), 0);
  for (int i = 0; i < count; ++i) {
    const int fd = events[i].data.fd;
    if (fd != socket_.get()) {
      // Both ways, so that a peer that closed only its own side keeps nothing outside the quota.
      shutdown(fd, SHUT_RDWR);
      epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, fd, nullptr);
      connections_.erase(fd);
    } else if (Fd accepted = AcceptConnection(fd); accepted.valid()) {
      status.Update(Admit(std::move(accepted), services, adopt));
    }
  }
  if (!status.ok()) LogRefusedConnection(status);
}

}  // namespace tracerd::inline service
