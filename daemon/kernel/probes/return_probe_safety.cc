#include "daemon/kernel/probes/return_probe_safety.h"

#include <elf.h>
#include <sys/stat.h>

#include <condition_variable>
#include <list>
#include <mutex>

#include "daemon/host/identity.h"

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

bool IsReturnProbe(const UprobeEvent& event) { return event.when == ProbeDefinition::kOnReturn; }

struct Claim {
  // The device, the inode and the offset of each instruction.
  std::set<std::array<uint64_t, 3>> places;
  bool rewrites_returns = false;
  const Target* target = nullptr;

  bool Endangers(const Claim& other) const {
    // Only a target with all descendants is the same whenever its session began.
    const bool is_same = std::tie(target->ids, target->cgroup_path) ==
                             std::tie(other.target->ids, other.target->cgroup_path) &&
                         (!target->per_task() || target->children == Target::kAllChildren);
    const bool covers_it = target->kind == Target::kHost || is_same;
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

Status CheckReturnProbes(const Target& target, const UprobeLayout& layout) {
  if (std::ranges::none_of(layout.events, IsReturnProbe)) return OkStatus();
  if (target.per_task() && !target.follows_children()) {
    return Invalid(
        "--uretprobe also changes the return addresses of a process's other threads, and of the "
        "children that it forks, so it cannot go with -t or --no-children");
  }
  // A process can install a filter at any time, so there is no target that is known to be safe.
  if (HostArchitecture().machine == EM_X86_64 && UretprobeMeetsSeccomp(DescribeHost().kernel())) {
    return Failed(
        "on this kernel a uretprobe makes a system call that a seccomp filter may kill the target "
        "for; leave out --uretprobe, or update the kernel");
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
