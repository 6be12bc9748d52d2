#include "daemon/kernel/probes/thread_hold.h"

#include <bpf/libbpf.h>
#include <sys/uio.h>
#include <unistd.h>

#include "bpf/thread_hold.skel.h"
#include "daemon/host/proc.h"
#include "daemon/kernel/bpf/libbpf_log.h"
#include "daemon/policy/access.h"

namespace tracerd::inline probes {

StatusOr<std::shared_ptr<ThreadHold>> ThreadHold::Create(const Caller& caller, Handler handler) {
  if (!InFirstPidNamespace()) return Unsupported("tracerd is not in the host's pid namespace");
  std::shared_ptr<ThreadHold> hold(new ThreadHold(caller, std::move(handler)));
  RouteLibbpfLog();
  thread_hold_bpf* const object = hold->object_ = thread_hold_bpf__open();
  if (object == nullptr) return ErrnoError(errno, "cannot open a BPF program");
  bpf_map__set_max_entries(object->maps.requests, 4 * getpagesize());
  if (const int error = thread_hold_bpf__load(object); error != 0) {
    return ErrnoError(-error, "the kernel refuses the BPF program for that");
  }
  const auto answer = [](void* self, void* data, size_t /*size*/) {
    const auto& request = *static_cast<const hold_request*>(data);
    const auto& server = *static_cast<const ThreadHold*>(self);
    if (MayTrace(server.caller_, static_cast<pid_t>(request.tid)).ok()) server.handler_(request);
    server.object_->bss->answers[request.tid % HOLD_ANSWERS] = request.time_ns;
    return 0;
  };
  hold->ring_ = ring_buffer__new(bpf_map__fd(object->maps.requests), answer, hold.get(), nullptr);
  if (hold->ring_ == nullptr) return ErrnoError(errno, "cannot map a BPF ring buffer");
  return hold;
}

ThreadHold::~ThreadHold() {
  ring_buffer__free(ring_);
  thread_hold_bpf__destroy(object_);
}

StatusOr<Fd> ThreadHold::LoadProgram(Program program) const {
  const auto& all = object_->progs;
  return Duplicate(bpf_program__fd(
      std::array{all.tracerd_hold, all.tracerd_protect, all.tracerd_remap}[program]));
}

int ThreadHold::wakeup_fd() const { return ring_buffer__epoll_fd(ring_); }
void ThreadHold::Serve() { ring_buffer__consume(ring_); }

std::string ReadThreadMemory(pid_t tid, uint64_t address, size_t bytes) {
  // Unlike process_vm_readv, this never waits for the target's userfaultfd.
  const Fd memory = Open(fmt::format("/proc/{}/mem", tid)).value_or(Fd());
  std::string content(bytes, '\0');
  const ssize_t size = pread(memory.get(), content.data(), bytes, static_cast<off_t>(address));
  content.resize(std::max<ssize_t>(size, 0));
  return content;
}

bool WriteThreadMemory(pid_t tid, uint64_t address, std::string bytes) {
  const iovec local{bytes.data(), bytes.size()};
  const iovec remote{reinterpret_cast<void*>(address), bytes.size()};
  return process_vm_writev(tid, &local, 1, &remote, 1, 0) > 0;
}

}  // namespace tracerd::inline probes
