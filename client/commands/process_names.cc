#include "client/commands/process_names.h"

#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/fd.h"
#include "lib/base/text.h"

namespace tracerd::inline commands {
namespace {

// TASK_COMM_LEN, less the NUL.
constexpr size_t kMaxCommBytes = 15;

bool IsNamed(const std::string& folder, std::string_view name) {
  // "PID (COMM) STATE ...", where the name may hold anything.
  const std::string stat = ReadFile(folder + "/stat").value_or("");
  const size_t open = stat.find('(');
  const size_t close = stat.rfind(") ");
  if (open >= close || close == std::string::npos) return false;
  const std::string_view comm = std::string_view(stat).substr(open + 1, close - open - 1);
  // A zombie's other threads may still run.
  if (stat[close + 2] == 'Z' &&
      ListDirectory(folder + "/task").value_or(std::vector<std::string>()).size() < 2) {
    return false;
  }
  if (comm == name) return true;
  const std::string words = ReadFile(folder + "/cmdline").value_or("");
  for (const std::string_view word : Split(words, '\0')) {
    if (word == name || word.substr(word.rfind('/') + 1) == name) return true;
    // The long name of a script is among its interpreter's arguments.
    if (comm != name.substr(0, kMaxCommBytes)) break;
  }
  return false;
}

}  // namespace

StatusOr<std::vector<uint32_t>> ProcessesNamed(std::string_view name) {
  ASSIGN_OR_RETURN(const std::vector<std::string> entries, ListDirectory("/proc"));
  std::vector<uint32_t> all;
  std::vector<uint32_t> own;
  for (const std::string& entry : entries) {
    const std::optional<pid_t> pid = ParseInteger<pid_t>(entry);
    const std::string folder = "/proc/" + entry;
    if (!pid || pid == getpid() || !IsNamed(folder, name)) continue;
    all.push_back(*pid);
    struct stat facts{};
    if (stat(folder.c_str(), &facts) == 0 && facts.st_uid == geteuid()) own.push_back(*pid);
  }
  if (all.empty()) return NotFound("--pid: no process is named '{}'", Printable(name));
  std::vector<uint32_t>& chosen = geteuid() != 0 && !own.empty() ? own : all;
  std::ranges::sort(chosen);
  return chosen;
}

}  // namespace tracerd::inline commands
