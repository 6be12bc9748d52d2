// Wakes a reader only when a BPF program asks for it. The ring's own fd polls as ready whenever it
// holds anything, and records are cheap only in bulk.
#pragma once

#include <sys/epoll.h>

#include <cerrno>

#include "lib/base/fd.h"
#include "lib/base/status.h"

namespace tracerd::inline bpf {

class RingWakeup {
 public:
  Status Watch(int ring_fd) {
    epoll_.Reset(epoll_create1(EPOLL_CLOEXEC));
    epoll_event wanted{.events = EPOLLIN | EPOLLET};
    if (epoll_ctl(fd(), EPOLL_CTL_ADD, ring_fd, &wanted) == 0) return OkStatus();
    return ErrnoError(errno, "cannot wait for a BPF ring buffer");
  }

  // Ready from a wake-up until the next Clear.
  int fd() const { return epoll_.get(); }

  // Call it before reading the ring.
  void Clear() const {
    epoll_event ignored{};
    epoll_wait(fd(), &ignored, 1, 0);
  }

 private:
  Fd epoll_;
};

}  // namespace tracerd::inline bpf
