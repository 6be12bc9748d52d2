#include "daemon/stacks/binary_search_path.h"

#include "daemon/policy/access.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

namespace tracerd::inline stacks {
namespace {

constexpr size_t kMaxCandidates = 16;

void AddMatches(const std::vector<std::string_view>& lines, std::string_view name,
                std::vector<std::string>& paths) {
  for (const std::string_view line : lines) {
    const std::string_view path = line.substr(std::min(line.find('/'), line.size()));
    if (paths.size() < kMaxCandidates && NamesBinary(name, path) &&
        std::ranges::find(paths, path) == paths.end()) {
      paths.emplace_back(path);
    }
  }
}

}  // namespace

bool NamesBinary(std::string_view name, std::string_view path) {
  std::string_view file = path.substr(path.rfind('/') + 1);
  if (name.empty() || !file.starts_with(name)) return false;
  file.remove_prefix(name.size());
  const bool has_version = file.size() > 1 && file[1] >= '0' && file[1] <= '9';
  // libc.so.6 for libc or libc.so, and libc-2.31.so.
  return file.empty() || file == ".so" || file.starts_with(".so.") ||
         (has_version && file[0] == '.' && name.find(".so") != std::string_view::npos) ||
         (has_version && file[0] == '-' && file.ends_with(".so"));
}

std::vector<std::string> BinaryCandidates(const Caller& caller, pid_t pid,
                                          const std::string& name) {
  std::vector<std::string> paths;
  if (pid != 0) {
    if (MayTrace(caller, pid).ok()) {
      AddMatches(Lines(ReadFile(fmt::format("/proc/{}/maps", pid)).value_or("")), name, paths);
    }
    paths.push_back("./" + name);
  }
  // Every format of the cache holds its paths as strings that end in a NUL.
  if (const StatusOr<Fd> cache = OpenAsCaller(caller, pid, "/etc/ld.so.cache"); cache.ok()) {
    AddMatches(Split(ReadAll(cache->get(), 4 * kMiB).value_or(""), '\0'), name, paths);
  }
  for (const char* directory :
       {"/usr/local/sbin/", "/usr/local/bin/", "/usr/sbin/", "/usr/bin/", "/sbin/", "/bin/"}) {
    paths.push_back(directory + name);
  }
  for (const char* directory : {"/usr/local/lib/", "/usr/lib/", "/lib/"}) {
    paths.push_back(directory + name);
    paths.push_back(directory + name + ".so");
  }
  return paths;
}

}  // namespace tracerd::inline stacks
