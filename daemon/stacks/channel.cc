#include "daemon/stacks/channel.h"

#include <poll.h>
#include <sys/socket.h>

#include <cerrno>
#include <cstring>

namespace tracerd::inline stacks {
namespace {

struct alignas(cmsghdr) OneFd {
  char bytes[CMSG_SPACE(sizeof(int))] = {};
};

Status WaitFor(int socket, int16_t event, uint64_t deadline_ns) {
  pollfd waiting{.fd = socket, .events = event};
  if (poll(&waiting, 1, TimeoutMs(deadline_ns)) != 0) return OkStatus();
  return absl::DeadlineExceededError("it took too long");
}

Status ReceiveExactly(int socket, void* buffer, size_t size, Fd* attached, uint64_t deadline_ns) {
  iovec rest{buffer, size};
  while (rest.iov_len > 0) {
    OneFd control;
    msghdr header{.msg_iov = &rest, .msg_iovlen = 1};
    if (attached != nullptr) {
      header.msg_control = control.bytes;
      header.msg_controllen = sizeof(control.bytes);
    }
    const ssize_t got = recvmsg(socket, &header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (got < 0 && (errno == EAGAIN || errno == EINTR)) {
      RETURN_IF_ERROR(WaitFor(socket, POLLIN, deadline_ns));
      continue;
    }
    if (got <= 0) return Failed("it ended");
    if (const cmsghdr* rights = attached != nullptr ? CMSG_FIRSTHDR(&header) : nullptr) {
      int fd = -1;
      std::memcpy(&fd, CMSG_DATA(rights), sizeof(fd));
      attached->Reset(fd);
    }
    rest = {static_cast<char*>(rest.iov_base) + got, rest.iov_len - got};
  }
  return OkStatus();
}

}  // namespace

Status SendHelperMessage(int socket, std::string_view message, int attached, uint64_t deadline_ns) {
  const auto size = static_cast<uint32_t>(message.size());
  std::string bytes(reinterpret_cast<const char*>(&size), sizeof(size));
  bytes.append(message);
  iovec rest{bytes.data(), bytes.size()};
  while (rest.iov_len > 0) {
    OneFd control;
    msghdr header{.msg_iov = &rest, .msg_iovlen = 1};
    if (attached >= 0 && rest.iov_len == bytes.size()) {
      header.msg_control = control.bytes;
      header.msg_controllen = sizeof(control.bytes);
      cmsghdr* rights = CMSG_FIRSTHDR(&header);
      rights->cmsg_len = CMSG_LEN(sizeof(attached));
      rights->cmsg_level = SOL_SOCKET;
      rights->cmsg_type = SCM_RIGHTS;
      std::memcpy(CMSG_DATA(rights), &attached, sizeof(attached));
    }
    const ssize_t sent = sendmsg(socket, &header, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent < 0 && (errno == EAGAIN || errno == EINTR)) {
      RETURN_IF_ERROR(WaitFor(socket, POLLOUT, deadline_ns));
      continue;
    }
    if (sent < 0) return Failed("it ended");
    rest = {static_cast<char*>(rest.iov_base) + sent, rest.iov_len - sent};
  }
  return OkStatus();
}

StatusOr<std::string> ReceiveHelperMessage(int socket, Fd* attached, uint64_t deadline_ns) {
  uint32_t size = 0;
  RETURN_IF_ERROR(ReceiveExactly(socket, &size, sizeof(size), attached, deadline_ns));
  if (size > kMaxHelperMessageBytes) return Corrupt("it sent a message of {} bytes", size);
  std::string message(size, '\0');
  RETURN_IF_ERROR(ReceiveExactly(socket, message.data(), size, nullptr, deadline_ns));
  return message;
}

}  // namespace tracerd::inline stacks
