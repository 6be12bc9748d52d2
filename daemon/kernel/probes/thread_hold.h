// Has a thread wait at a uprobe while the daemon changes its memory, for changes that would come
// too late if the daemon only heard of them afterwards. The wait is half a second at most.
#pragma once

#include <functional>
#include <memory>

#include "bpf/thread_hold.h"
#include "daemon/policy/caller.h"
#include "lib/base/fd.h"

struct ring_buffer;
struct thread_hold_bpf;

namespace tracerd::inline probes {

class ThreadHold {
 public:
  enum Program {
    kAlways,
    // For the entries of the C library's mprotect and mremap. They hold only a call that puts other
    // memory in the place of the program's own code.
    kOnProtectCode,
    kOnRemapCode,
  };
  using Handler = std::function<void(const hold_request&)>;

  // `handler` is called only for threads that `caller` may trace. Keeps a reference to `caller`.
  static StatusOr<std::shared_ptr<ThreadHold>> Create(const Caller& caller, Handler handler);
  ~ThreadHold();

  StatusOr<Fd> LoadProgram(Program program) const;
  // Readable while a thread waits for Serve.
  int wakeup_fd() const;
  void Serve();

 private:
  ThreadHold(const Caller& caller, Handler handler)
      : caller_(caller), handler_(std::move(handler)) {}

  const Caller& caller_;
  const Handler handler_;
  thread_hold_bpf* object_ = nullptr;
  ring_buffer* ring_ = nullptr;
};

// Shorter than `bytes` if not all of the memory can be read.
std::string ReadThreadMemory(pid_t tid, uint64_t address, size_t bytes);
// Only where the thread could write itself.
bool WriteThreadMemory(pid_t tid, uint64_t address, std::string bytes);

}  // namespace tracerd::inline probes
