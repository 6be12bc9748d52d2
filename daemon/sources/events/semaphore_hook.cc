#include "daemon/sources/events/semaphore_hook.h"

#include <bpf/libbpf.h>
#include <sys/uio.h>
#include <unistd.h>

#include "bpf/usdt_semaphores.h"
#include "bpf/usdt_semaphores.skel.h"
#include "daemon/host/proc.h"
#include "daemon/kernel/bpf/libbpf_log.h"
#include "daemon/policy/access.h"
#include "daemon/tasks/mapped_files.h"

namespace tracerd::sources::events {

StatusOr<std::unique_ptr<SemaphoreHook>> SemaphoreHook::Create(
    const Caller& caller, const UserBinary& file, const std::vector<UsdtProbe>& markers) {
  const uint64_t startup_offset = markers.front().shared_page->startup_offset;
  if (startup_offset == 0) return Unsupported("it has no code that runs when it is loaded");
  if (!InFirstPidNamespace()) return Unsupported("tracerd is not in the host's pid namespace");
  std::unique_ptr<SemaphoreHook> hook(new SemaphoreHook(caller, file.id().second));
  hook->site_ = {.file = file.fd(), .file_offset = startup_offset};
  for (const UsdtProbe& marker : markers) {
    Semaphore& semaphore = hook->semaphores_[marker.semaphore_offset];
    semaphore.distance = marker.shared_page->distance;
    semaphore.value += marker.shared_page->breakpoints;
  }

  RouteLibbpfLog();
  usdt_semaphores_bpf* const object = hook->object_ = usdt_semaphores_bpf__open();
  if (object == nullptr) return ErrnoError(errno, "cannot open a BPF program");
  bpf_map__set_max_entries(object->maps.requests, 4 * getpagesize());
  if (const int error = usdt_semaphores_bpf__load(object); error != 0) {
    return ErrnoError(-error, "the kernel refuses the BPF program for that");
  }
  const auto answer = [](void* self, void* data, size_t /*size*/) {
    const auto& request = *static_cast<const usdt_request*>(data);
    const auto& server = *static_cast<const SemaphoreHook*>(self);
    server.Raise(request);
    server.object_->bss->answers[request.tid % USDT_ANSWERS] = request.time_ns;
    return 0;
  };
  hook->ring_ = ring_buffer__new(bpf_map__fd(object->maps.requests), answer, hook.get(), nullptr);
  if (hook->ring_ == nullptr) return ErrnoError(errno, "cannot map a BPF ring buffer");
  return hook;
}

SemaphoreHook::~SemaphoreHook() {
  ring_buffer__free(ring_);
  usdt_semaphores_bpf__destroy(object_);
}

int SemaphoreHook::program_fd() const { return bpf_program__fd(object_->progs.tracerd_usdt); }
int SemaphoreHook::wakeup_fd() const { return ring_buffer__epoll_fd(ring_); }
void SemaphoreHook::Serve() { ring_buffer__consume(ring_); }

void SemaphoreHook::Raise(const usdt_request& request) const {
  const auto tid = static_cast<pid_t>(request.tid);
  if (!MayTrace(caller_, tid).ok()) return;
  const std::string maps = ReadFile(fmt::format("/proc/{}/maps", tid)).value_or("");
  const std::vector<MappingReport> mappings = ParseProcMaps(maps);
  for (const auto& [file_offset, semaphore] : semaphores_) {
    const uint64_t address = request.address + semaphore.distance;
    // The distance comes from the symbol helper, so it must be shown to lead to the semaphore.
    const auto holds_it = [&, offset = file_offset](const MappingReport& mapping) {
      return mapping.inode.number == inode_ && address >= mapping.start && address < mapping.end &&
             address - mapping.start + mapping.file_offset == offset;
    };
    if (std::ranges::none_of(mappings, holds_it)) continue;
    uint16_t value = 0;
    const iovec local{&value, sizeof(value)};
    const iovec remote{reinterpret_cast<void*>(address), sizeof(value)};
    // Another session may have done it already.
    if (process_vm_readv(tid, &local, 1, &remote, 1, 0) <= 0 || value != 0) continue;
    value = semaphore.value;
    process_vm_writev(tid, &local, 1, &remote, 1, 0);
  }
}

}  // namespace tracerd::sources::events
