#include "daemon/sources/events/semaphore_hook.h"

#include <map>

#include "daemon/tasks/mapped_files.h"

namespace tracerd::sources::events {
namespace {

struct Semaphore {
  uint64_t distance = 0;
  uint16_t value = 0;
};
// By offset in the file.
using Semaphores = std::map<uint64_t, Semaphore>;

void Raise(const hold_request& request, uint64_t inode, const Semaphores& semaphores) {
  const auto tid = static_cast<pid_t>(request.tid);
  const std::string maps = ReadFile(fmt::format("/proc/{}/maps", tid)).value_or("");
  const std::vector<MappingReport> mappings = ParseProcMaps(maps);
  for (const auto& [file_offset, semaphore] : semaphores) {
    const uint64_t address = request.address + semaphore.distance;
    // The distance comes from the symbol helper, so it must be shown to lead to the semaphore.
    const auto holds_it = [&, offset = file_offset](const MappingReport& mapping) {
      return mapping.inode.number == inode && address >= mapping.start && address < mapping.end &&
             address - mapping.start + mapping.file_offset == offset;
    };
    constexpr size_t kBytes = sizeof(semaphore.value);
    // Another session may have raised it already.
    if (std::ranges::any_of(mappings, holds_it) &&
        ReadThreadMemory(tid, address, kBytes) == std::string(kBytes, '\0')) {
      WriteThreadMemory(tid, address, {reinterpret_cast<const char*>(&semaphore.value), kBytes});
    }
  }
}

}  // namespace

StatusOr<SemaphoreHook> MakeSemaphoreHook(const Caller& caller, const UserBinary& file,
                                          const std::vector<UsdtProbe>& markers) {
  const uint64_t startup_offset = markers.front().shared_page->startup_offset;
  if (startup_offset == 0) return Unsupported("it has no code that runs when it is loaded");
  Semaphores semaphores;
  for (const UsdtProbe& marker : markers) {
    Semaphore& semaphore = semaphores[marker.semaphore_offset];
    semaphore.distance = marker.shared_page->distance;
    semaphore.value += marker.shared_page->breakpoints;
  }
  const auto raise = [inode = file.id().second, semaphores](const hold_request& request) {
    Raise(request, inode, semaphores);
  };
  ASSIGN_OR_RETURN(std::shared_ptr<ThreadHold> hold, ThreadHold::Create(caller, raise));
  return SemaphoreHook{{.file = file.fd(), .file_offset = startup_offset}, std::move(hold)};
}

}  // namespace tracerd::sources::events
