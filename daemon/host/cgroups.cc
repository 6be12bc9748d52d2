#include "daemon/host/cgroups.h"

#include <dirent.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <deque>
#include <functional>

#include "daemon/host/container.h"
#include "daemon/host/proc.h"
#include "daemon/host/unit_names.h"
#include "lib/base/text.h"

namespace tracerd::inline host {
namespace {

// Walks the cgroups below `top` breadth first, descending where `visit` returns true. `path` is
// relative to `top`.
void WalkCgroups(const std::string& top,
                 const std::function<bool(const std::string& path, const dirent& entry)>& visit) {
  for (std::deque<std::string> queue = {""}; !queue.empty(); queue.pop_front()) {
    const std::unique_ptr<DIR, int (*)(DIR*)> folder(opendir((top + queue.front()).c_str()),
                                                     closedir);
    while (const dirent* entry = folder ? readdir(folder.get()) : nullptr) {
      const std::string_view name = entry->d_name;
      if (entry->d_type != DT_DIR || name == "." || name == "..") continue;
      std::string path = fmt::format("{}/{}", queue.front(), name);
      if (visit(path, *entry)) queue.push_back(std::move(path));
    }
  }
}

// Finds cgroups by name, without descending into a match.
StatusOr<std::vector<std::string>> FindCgroups(
    const std::function<bool(std::string_view)>& matches) {
  ASSIGN_OR_RETURN(const std::string mount, CgroupMount());
  std::vector<std::string> found;
  WalkCgroups(mount, [&](const std::string& path, const dirent& entry) {
    if (!matches(entry.d_name)) return true;
    found.push_back(path);
    return false;
  });
  return found;
}

std::vector<pid_t> ListMembers(int directory, const char* file) {
  const std::string top = fmt::format("/proc/self/fd/{}", directory);
  const auto list = [&](const std::string& path) {
    return ReadFile(top + path + file).value_or("");
  };
  std::string text = list("");
  WalkCgroups(top, [&](const std::string& path, const dirent& /*entry*/) {
    text += list(path);
    return true;
  });
  return ParseTaskIds(text);
}

}  // namespace

StatusOr<std::string> CgroupMount() {
  // A container's own mount shows only its own part of the hierarchy.
  const std::string_view root = InContainerOfHostPids() ? kHostRoot : "";
  for (const char* place : {"/sys/fs/cgroup", "/sys/fs/cgroup/unified"}) {
    std::string path = std::string(root) + place;
    struct statfs info{};
    if (statfs(path.c_str(), &info) == 0 && info.f_type == CGROUP2_SUPER_MAGIC) return path;
  }
  return Unsupported("cgroup v2 is not mounted at /sys/fs/cgroup");
}

StatusOr<std::string> CgroupPath(std::string_view text) {
  ASSIGN_OR_RETURN(std::string mount, CgroupMount());
  if (mount.starts_with(kHostRoot)) mount.erase(0, std::string_view(kHostRoot).size());
  if (text.starts_with(mount)) text.remove_prefix(mount.size());
  std::string path;
  for (const std::string_view part : Split(text, '/')) {
    if (part == "..") return Invalid("a cgroup's path cannot hold '..'");
    if (!part.empty() && part != ".") path.append("/").append(part);
  }
  return path.empty() ? "/" : path;
}

StatusOr<Fd> OpenCgroup(const std::string& path) {
  ASSIGN_OR_RETURN(const std::string mount, CgroupMount());
  auto directory = Open(mount + path, O_RDONLY | O_DIRECTORY);
  if (absl::IsNotFound(directory.status())) {
    return NotFound("there is no cgroup {} under {}", Printable(path), mount);
  }
  return directory;
}

uint64_t CgroupId(int directory) {
  struct stat about{};
  return fstat(directory, &about) == 0 ? about.st_ino : 0;
}

bool CgroupWasRemoved(int directory) { return faccessat(directory, "cgroup.procs", F_OK, 0) != 0; }

std::map<uint64_t, std::string> ListCgroups() {
  const StatusOr<std::string> mount = CgroupMount();
  struct stat root{};
  if (!mount.ok() || stat(mount->c_str(), &root) != 0) return {};
  std::map<uint64_t, std::string> cgroups = {{root.st_ino, "/"}};
  WalkCgroups(*mount, [&](const std::string& path, const dirent& entry) {
    cgroups[entry.d_ino] = path;
    return true;
  });
  return cgroups;
}

std::vector<pid_t> ListCgroupThreads(int directory) {
  return ListMembers(directory, "/cgroup.threads");
}

std::vector<pid_t> ListCgroupProcesses(int directory) {
  return ListMembers(directory, "/cgroup.procs");
}

std::string_view ContainerIdOf(std::string_view name) {
  constexpr size_t kIdLength = 64;
  if (name.find("conmon") != std::string_view::npos) return {};
  if (name.ends_with(".scope")) name.remove_suffix(6);
  name.remove_prefix(name.find_last_of("-:") + 1);
  const bool is_id =
      name.size() == kIdLength && name.find_first_not_of("0123456789abcdef") == name.npos;
  return is_id ? name : std::string_view();
}

StatusOr<std::string> FindUnitCgroup(std::string_view unit) {
  if (unit.find('/') != std::string_view::npos) {
    return Invalid("'{}' is not the name of a unit", Printable(unit));
  }
  const std::vector<std::string> names = UnitNames(unit, SystemUnitFolders());
  const auto is_unit = [&](std::string_view entry) {
    // systemd puts "_" before a name that could clash with a kernel's file, such as memory.service.
    if (entry.starts_with('_')) entry.remove_prefix(1);
    return std::ranges::find(names, entry) != names.end();
  };
  // A user's own manager, below user@UID.service, can run a unit of any name. The walk skips those,
  // or they could stand in for a system unit that is stopped.
  ASSIGN_OR_RETURN(const auto found, FindCgroups([&](std::string_view entry) {
                     return is_unit(entry) || !entry.ends_with(".slice");
                   }));
  for (const std::string& path : found) {
    if (is_unit(std::string_view(path).substr(path.rfind('/') + 1))) return path;
  }
  return NotFound("unit {} is not running", Printable(names.front()));
}

StatusOr<std::string> FindContainerCgroup(std::string_view id) {
  ASSIGN_OR_RETURN(const auto found, FindCgroups([&](std::string_view name) {
                     return ContainerIdOf(name).starts_with(id);
                   }));
  if (found.empty()) {
    return NotFound("no running container has the name {0}, or an id that starts with {0}",
                    Printable(id));
  }
  if (found.size() > 1) {
    return Invalid("{} containers have an id that starts with {}; give more of it", found.size(),
                   Printable(id));
  }
  return found.front();
}

}  // namespace tracerd::inline host
