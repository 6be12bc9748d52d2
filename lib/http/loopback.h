// Which names are this host's loopback, and which user is at the other end of a connection on it.
#pragma once

#include <arpa/inet.h>
#include <sys/socket.h>

#include <optional>
#include <string_view>

#include "lib/base/status.h"

namespace tracerd::inline http {

struct SocketAddress {
  static StatusOr<SocketAddress> OfSelf(int socket);
  static StatusOr<SocketAddress> OfPeer(int socket);

  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&storage); }
  // In network byte order, as is the IP address.
  uint16_t port() const;
  std::string_view ip() const;

  sockaddr_storage storage{};
  socklen_t size = sizeof(storage);
};

// "localhost", or a loopback address in numbers, with or without ":PORT". No name is looked up.
bool NamesLoopback(std::string_view host_and_port);

// Who made the socket at the other end of a TCP connection. Nothing if that is not on loopback, or
// has been closed.
StatusOr<std::optional<uid_t>> LoopbackPeerUser(int connection);

}  // namespace tracerd::inline http
