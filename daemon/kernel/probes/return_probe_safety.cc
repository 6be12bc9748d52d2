#include "daemon/kernel/probes/return_probe_safety.h"

#include <elf.h>
#include <sys/stat.h>

#include <condition_variable>
#include <list>
#include <mutex>

#include "daemon/host/identity.h"
#include "daemon/host/proc.h"
#include "daemon/kernel/probes/probed_processes.h"

namespace tracerd::inline probes {
namespace {

using Version = std::array<int, 3>;

Version ParseVersion(std::string_view release) {
  Version version{};
  const char* at = release.data();
  const char* const end = at + release.size();
  for (int& number : version) {
    at = std::from_chars(at, end, number).ptr;
    if (at == end || *at++ != '.') break;
  }
  return version;
}

bool HasSeccompFilter(pid_t tid) {
  const std::string status = ReadFile(fmt::format("/proc/{}/status", tid)).value_or("");
  return status.find("\nSeccomp:\t") != std::string::npos &&
         status.find("\nSeccomp:\t0") == std::string::npos;
}

bool IsReturnProbe(const UprobeEvent& event) { return event.when == ProbeDefinition::kOnReturn; }

struct Claim {
  // The device, the inode and the offset of each instruction.
  std::set<std::array<uint64_t, 3>> places;
  bool rewrites_returns = false;
  const Target* target = nullptr;

  bool Endangers(const Claim& other) const {
    const bool covers_it =
        target->kind == Target::kHost ||
        std::tie(target->kind, target->ids, target->cgroup_path) ==
            std::tie(other.target->kind, other.target->ids, other.target->cgroup_path);
    return rewrites_returns && !other.rewrites_returns && !covers_it &&
           std::ranges::any_of(places, [&](const auto& at) { return other.places.contains(at); });
  }
};

struct Claims {
  std::mutex mutex;
  std::condition_variable released;
  std::list<Claim> held;
};

}  // namespace

bool UretprobeMeetsSeccomp(std::string_view release) {
  const Version version = ParseVersion(release);
  return (version >= Version{6, 11, 0} && version < Version{6, 12, 14}) ||
         (version >= Version{6, 13, 0} && version < Version{6, 13, 3});
}

Status CheckSeccomp(const SourceContext& context, const UprobeLayout& layout) {
  if (std::ranges::none_of(layout.events, IsReturnProbe) ||
      HostArchitecture().machine != EM_X86_64 || !UretprobeMeetsSeccomp(DescribeHost().kernel())) {
    return OkStatus();
  }
  for (const pid_t pid : ListProbedProcesses(context.caller, context.target)) {
    if (std::ranges::none_of(ListThreads(pid), HasSeccompFilter)) continue;
    return Failed(
        "process {} has a seccomp filter, and on this kernel a uretprobe makes a system call that "
        "the filter may kill it for; leave out --uretprobe",
        pid);
  }
  return OkStatus();
}

StatusOr<std::shared_ptr<void>> ClaimSites(const Target& target, const UprobeLayout& layout) {
  if (ParseVersion(DescribeHost().kernel()) >= Version{6, 13, 0}) return nullptr;
  Claim claim{.rewrites_returns = std::ranges::any_of(layout.events, IsReturnProbe),
              .target = &target};
  for (const UprobeSite& site : layout.sites) {
    struct stat file{};
    if (fstat(site.place.file, &file) != 0) return ErrnoError(errno, "cannot examine a file");
    claim.places.insert({file.st_dev, file.st_ino, site.place.file_offset});
  }
  static Claims& claims = *new Claims;
  const auto is_free = [&] {
    return std::ranges::none_of(claims.held, [&](const Claim& other) {
      return claim.Endangers(other) || other.Endangers(claim);
    });
  };
  std::unique_lock lock(claims.mutex);
  // A session that has just ended is still removing its probes.
  if (!claims.released.wait_for(lock, std::chrono::seconds(2), is_free)) {
    return Failed(
        "another session probes the same function in other processes, and before Linux 6.13 a "
        "uretprobe would change the return addresses in both; stop the one with --uretprobe");
  }
  const auto entry = claims.held.insert(claims.held.end(), std::move(claim));
  return std::shared_ptr<void>(nullptr, [entry](void* /*nothing*/) {
    const std::lock_guard guard(claims.mutex);
    claims.held.erase(entry);
    claims.released.notify_all();
  });
}

}  // namespace tracerd::inline probes
