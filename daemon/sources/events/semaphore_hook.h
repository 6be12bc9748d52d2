// Raises USDT semaphores where the kernel would miss them.
//
// The kernel finds a semaphore by its offset in the file, and raises it in the first writable
// mapping of that page. lld and mold let two writable segments share the page, so while the file is
// being loaded the kernel raises the wrong copy. The first segment is made read-only straight
// after, so the kernel does lower the right one when it removes the probes. This adds the missing
// step: a probe on the file's start-up code has the process wait while the daemon writes the
// semaphores.
#pragma once

#include <map>

#include "daemon/kernel/tracefs/probe_definition.h"
#include "daemon/stacks/user_binary.h"

struct ring_buffer;
struct usdt_request;
struct usdt_semaphores_bpf;

namespace tracerd::sources::events {

class SemaphoreHook {
 public:
  // `markers` are in `file`, and each has a `shared_page`. Keeps a reference to `caller`.
  static StatusOr<std::unique_ptr<SemaphoreHook>> Create(const Caller& caller,
                                                         const UserBinary& file,
                                                         const std::vector<UsdtProbe>& markers);
  ~SemaphoreHook();

  // Where to run the program.
  const ProbeSite& site() const { return site_; }
  int program_fd() const;
  // Readable while a process waits for Serve.
  int wakeup_fd() const;
  void Serve();

 private:
  struct Semaphore {
    uint64_t distance = 0;
    uint16_t value = 0;
  };

  SemaphoreHook(const Caller& caller, uint64_t inode) : caller_(caller), inode_(inode) {}

  void Raise(const usdt_request& request) const;

  const Caller& caller_;
  const uint64_t inode_;
  ProbeSite site_;
  // By offset in the file.
  std::map<uint64_t, Semaphore> semaphores_;
  usdt_semaphores_bpf* object_ = nullptr;
  ring_buffer* ring_ = nullptr;
};

}  // namespace tracerd::sources::events
