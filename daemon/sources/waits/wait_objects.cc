#include "daemon/sources/waits/wait_objects.h"

#include <arpa/inet.h>
#include <unistd.h>

#include <cstring>

#include "daemon/host/cgroups.h"
#include "daemon/host/proc.h"
#include "daemon/policy/access.h"
#include "lib/base/clock.h"
#include "lib/base/text.h"

namespace tracerd::sources::waits {
namespace {

constexpr uint64_t kMaxAgeNs = kSecond;
// As the kernel has a device's number, which is not as user space does.
constexpr uint32_t kMinorBits = 20;

std::string PathOf(const detailed_wait& wait) {
  std::string path = wait.path_is_whole ? "" : "...";
  for (size_t i = std::min<size_t>(wait.name_count, WAIT_PATH_NAMES); i-- > 0;) {
    const std::string_view name(wait.names[i], strnlen(wait.names[i], WAIT_NAME_BYTES));
    path.append(1, '/').append(name).append(name.size() >= WAIT_NAME_BYTES - 1 ? "..." : "");
  }
  return path.empty() ? "/" : path;
}

std::string PeerOf(const detailed_wait& wait) {
  char text[INET6_ADDRSTRLEN] = "";
  const bool is_v4 = wait.object == OBJECT_IPV4;
  inet_ntop(is_v4 ? AF_INET : AF_INET6, wait.names, text, sizeof(text));
  return is_v4 ? fmt::format("{}:{}", text, ntohs(wait.port))
               : fmt::format("[{}]:{}", text, ntohs(wait.port));
}

// The record has a whole sockaddr_un, with its length.
std::string UnixNameOf(const detailed_wait& wait) {
  std::string_view path(reinterpret_cast<const char*>(wait.names), wait.name_count);
  path.remove_prefix(std::min(path.size(), sizeof(sa_family_t)));
  if (path.starts_with('\0')) return fmt::format("@{}", path.substr(1));
  return std::string(path.substr(0, path.find('\0')));
}

}  // namespace

void WaitObjects::Age() {
  if (NowNs() - read_ns_ < kMaxAgeNs) return;
  read_ns_ = NowNs();
  has_fresh_cgroups_ = false;
  limits_.clear();
  devices_.clear();
  threads_.clear();
}

std::string WaitObjects::CgroupOf(uint64_t id) {
  if (!cgroups_.contains(id) && !std::exchange(has_fresh_cgroups_, true)) cgroups_ = ListCgroups();
  const auto found = cgroups_.find(id);
  return found == cgroups_.end() ? "" : found->second;
}

// The nearest cgroup that has a limit.
WaitObject WaitObjects::LimitOf(uint64_t cgroup_id, bool of_memory) {
  const auto [known, is_new] = limits_.try_emplace({cgroup_id, of_memory});
  if (!is_new) return known->second;
  const std::string mount = CgroupMount().value_or("");
  const auto files = of_memory ? std::vector{"memory.high", "memory.max"} : std::vector{"cpu.max"};
  for (std::string path = CgroupOf(cgroup_id); path.starts_with('/');
       path.resize(path.rfind('/'))) {
    for (const char* file : files) {
      const std::string text = ReadFile(fmt::format("{}{}/{}", mount, path, file)).value_or("max");
      if (text.starts_with("max")) continue;
      return known->second = {path, fmt::format("{} {}", file, Trim(text))};
    }
  }
  return {};
}

const std::string& WaitObjects::DeviceName(uint32_t device) {
  const auto [known, is_new] = devices_.try_emplace(device);
  if (is_new) {
    const std::string link =
        fmt::format("/sys/dev/block/{}:{}", device >> kMinorBits, device & ((1 << kMinorBits) - 1));
    const std::string path = ReadLinkAt(AT_FDCWD, link).value_or("");
    known->second = path.substr(path.rfind('/') + 1);
  }
  return known->second;
}

WaitObject WaitObjects::Of(const detailed_wait& wait) {
  Age();
  if (wait.wait.state == STATE_THROTTLED) return LimitOf(wait.wait.cgroup_id, false);
  if (wait.wait.state == STATE_MEMORY) return LimitOf(wait.wait.cgroup_id, true);
  switch (wait.object) {
    case OBJECT_FILE:
      return {PathOf(wait), DeviceName(wait.device)};
    case OBJECT_IPV4:
    case OBJECT_IPV6:
      return {PeerOf(wait)};
    case OBJECT_UNIX:
      return {UnixNameOf(wait)};
    default:
      return {};
  }
}

std::optional<wait_task> WaitObjects::HolderOf(const detailed_wait& wait) {
  Age();
  const wait_task& waiter = wait.wait.task;
  const StatusOr<Fd> memory = Open(fmt::format("/proc/{}/mem", waiter.tid));
  // The start of glibc's pthread_mutex_t.
  struct {
    int32_t lock, count, owner;
  } mutex{};
  if (!memory.ok() || !MayTrace(caller_, static_cast<pid_t>(waiter.tid)).ok() ||
      pread(memory->get(), &mutex, sizeof(mutex), static_cast<off_t>(wait.argument)) !=
          sizeof(mutex) ||
      mutex.lock == 0) {
    return std::nullopt;
  }
  const auto [threads, is_new] = threads_.try_emplace(waiter.pid);
  if (is_new) {
    for (const pid_t tid : ListThreads(static_cast<pid_t>(waiter.pid))) {
      const auto status = ReadTaskStatus(tid);
      if (status.ok() && !status->namespace_ids.empty()) {
        threads->second[status->namespace_ids.back()] = tid;
      }
    }
  }
  const auto owner = threads->second.find(mutex.owner);
  if (owner == threads->second.end() || !MayTrace(caller_, owner->second).ok()) return std::nullopt;
  wait_task holder{.pid = waiter.pid, .tid = static_cast<uint32_t>(owner->second)};
  ReadComm(owner->second).value_or("").copy(holder.comm, sizeof(holder.comm));
  return holder;
}

}  // namespace tracerd::sources::waits
