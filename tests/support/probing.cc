#include "tests/support/probing.h"

#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/text.h"
#include "tests/support/kernel_state.h"

namespace tracerd::rig {

std::optional<LoadedCode> CodeOf(pid_t pid, const std::string& program) {
  const std::string maps = Contents(fmt::format("/proc/{}/maps", pid));
  for (const std::string_view line : Lines(maps)) {
    const std::vector<std::string_view> words = Words(line);
    if (words[1] != "r-xp" || words.back() != program) continue;
    const std::vector<std::string_view> range = Split(words[0], '-');
    const uint64_t begin = ParseInteger<uint64_t>(range[0], 16).value();
    const uint64_t end = ParseInteger<uint64_t>(range[1], 16).value();
    LoadedCode code{.address = static_cast<off_t>(begin),
                    .in_file = Contents(program).substr(
                        ParseInteger<uint64_t>(words[2], 16).value(), end - begin)};
    code.in_memory.resize(code.in_file.size());
    const Fd memory = Open(fmt::format("/proc/{}/mem", pid)).value();
    if (pread(memory.get(), code.in_memory.data(), code.in_memory.size(), code.address) > 0)
      return code;
    break;
  }
  return std::nullopt;
}

bool CodeIsIntact(pid_t pid, const std::string& program) {
  const std::optional<LoadedCode> code = CodeOf(pid, program);
  return code && code->in_memory == code->in_file;
}

GatedProgram::GatedProgram(const User& user, const Args& command)
    : Process(command, {.user = user, .env = {"WORKLOAD_GATE=1"}, .interactive = true}) {
  EXPECT_TRUE(WaitForOut("ready"));
}

Outcome GatedProgram::Finish() {
  CloseInput();
  return Wait();
}

TestCgroup::TestCgroup(const std::string& name) : path_("/sys/fs/cgroup/" + name) {
  // The kernel gives new cgroups the perf_event controller only once some controller is enabled.
  Append("/sys/fs/cgroup/cgroup.subtree_control", "+pids");
  EXPECT_EQ(mkdir(path_.c_str(), 0755), 0);
}

TestCgroup::~TestCgroup() {
  EXPECT_TRUE(WaitUntil([&] { return rmdir(path_.c_str()) == 0; }));
}

void TestCgroup::Take(const Process& process) const {
  Append(path_ + "/cgroup.procs", process.pid_text());
}

uint64_t CountOf(std::string_view json_lines, std::string_view type, const std::string& function) {
  uint64_t count = 0;
  for (const Json& row : RowsOfType(json_lines, type)) {
    if (row["function"] == function) count += row["count"].get<uint64_t>();
  }
  return count;
}

}  // namespace tracerd::rig
