#include "lib/http/loopback.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>

#include <cstring>

#include "lib/base/fd.h"
#include "lib/base/text.h"

namespace tracerd::inline http {
namespace {

// `ip` has the 4 bytes of an IPv4 address, or the 16 of an IPv6 one.
bool IsLoopback(std::string_view ip) {
  if (ip.size() == sizeof(in_addr)) return ip.front() == IN_LOOPBACKNET;
  in6_addr address{};
  std::memcpy(&address, ip.data(), sizeof(address));
  if (IN6_IS_ADDR_V4MAPPED(&address)) return IsLoopback(ip.substr(ip.size() - sizeof(in_addr)));
  return IN6_IS_ADDR_LOOPBACK(&address);
}

StatusOr<SocketAddress> AddressBy(decltype(&getsockname) ask, int socket) {
  SocketAddress address;
  if (ask(socket, reinterpret_cast<sockaddr*>(&address.storage), &address.size) == 0) {
    return address;
  }
  return ErrnoError(errno, "cannot read a connection's address");
}

// What the kernel knows of the TCP socket that leads from one address to the other.
StatusOr<inet_diag_msg> DescribeSocket(const SocketAddress& from, const SocketAddress& to) {
  struct {
    nlmsghdr header;
    inet_diag_req_v2 body;
  } request{{.nlmsg_len = sizeof(request),
             .nlmsg_type = SOCK_DIAG_BY_FAMILY,
             .nlmsg_flags = NLM_F_REQUEST},
            {.sdiag_family = static_cast<uint8_t>(from.storage.ss_family),
             .sdiag_protocol = IPPROTO_TCP,
             .id = {.idiag_sport = from.port(),
                    .idiag_dport = to.port(),
                    .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}}};
  std::memcpy(request.body.id.idiag_src, from.ip().data(), from.ip().size());
  std::memcpy(request.body.id.idiag_dst, to.ip().data(), to.ip().size());

  struct {
    nlmsghdr header;
    union {
      inet_diag_msg socket;
      int error;
    };
  } reply{};
  const Fd netlink(socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG));
  // The kernel has answered by the time that `send` returns.
  const bool answered = netlink.valid() && send(netlink.get(), &request, sizeof(request), 0) > 0 &&
                        recv(netlink.get(), &reply, sizeof(reply), MSG_DONTWAIT) > 0;
  if (answered && reply.header.nlmsg_type == SOCK_DIAG_BY_FAMILY) return reply.socket;
  return ErrnoError(answered ? -reply.error : errno,
                    "cannot tell which user connected (it takes the kernel's tcp_diag)");
}

}  // namespace

StatusOr<SocketAddress> SocketAddress::OfSelf(int socket) { return AddressBy(getsockname, socket); }
StatusOr<SocketAddress> SocketAddress::OfPeer(int socket) { return AddressBy(getpeername, socket); }

// The port is in the same place for IPv4 and IPv6.
uint16_t SocketAddress::port() const {
  return reinterpret_cast<const sockaddr_in*>(&storage)->sin_port;
}

std::string_view SocketAddress::ip() const {
  const char* bytes = reinterpret_cast<const char*>(&storage);
  if (storage.ss_family == AF_INET) {
    return {bytes + offsetof(sockaddr_in, sin_addr), sizeof(in_addr)};
  }
  return {bytes + offsetof(sockaddr_in6, sin6_addr), sizeof(in6_addr)};
}

bool NamesLoopback(std::string_view host_and_port) {
  std::string host = Lowercase(host_and_port);
  const size_t colon = host.rfind(':');
  if (colon != std::string::npos && ParseInteger<uint16_t>(host.substr(colon + 1))) {
    host.resize(colon);
  }
  if (host == "localhost") return true;
  const bool is_ipv6 = host.starts_with('[') && host.ends_with(']');
  if (is_ipv6) host = host.substr(1, host.size() - 2);
  char ip[sizeof(in6_addr)];
  return host.find('\0') == std::string::npos &&
         inet_pton(is_ipv6 ? AF_INET6 : AF_INET, host.c_str(), ip) == 1 &&
         IsLoopback({ip, is_ipv6 ? sizeof(in6_addr) : sizeof(in_addr)});
}

StatusOr<std::optional<uid_t>> LoopbackPeerUser(int connection) {
  ASSIGN_OR_RETURN(const SocketAddress self, SocketAddress::OfSelf(connection));
  ASSIGN_OR_RETURN(const SocketAddress peer, SocketAddress::OfPeer(connection));
  if (!IsLoopback(peer.ip())) return std::nullopt;
  ASSIGN_OR_RETURN(const inet_diag_msg found, DescribeSocket(peer, self));
  // A socket that its owner has closed has no inode, and can read as root's. Once it is gone, the
  // kernel answers with any listener on its port instead.
  if (found.idiag_inode == 0 || found.id.idiag_dport != self.port()) return std::nullopt;
  return found.idiag_uid;
}

}  // namespace tracerd::inline http
