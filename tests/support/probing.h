// What the tests of probes in user code share.
#pragma once

#include "tests/support/sessions.h"

namespace tracerd::rig {

struct LoadedCode {
  off_t address = 0;
  std::string in_file;
  std::string in_memory;
};
std::optional<LoadedCode> CodeOf(pid_t pid, const std::string& program);

// Whether the process's copy of the program's code equals the file's, and so has no breakpoint.
bool CodeIsIntact(pid_t pid, const std::string& program);

// A command that has printed "ready", and waits for its input to end.
class GatedProgram : public Process {
 public:
  GatedProgram(const User& user, const Args& command);
  Outcome Finish();
};

// A cgroup under the root of a guest's hierarchy. Its processes must end before it does.
class TestCgroup {
 public:
  explicit TestCgroup(const std::string& name);
  TestCgroup(const TestCgroup&) = delete;
  TestCgroup& operator=(const TestCgroup&) = delete;
  ~TestCgroup();

  const std::string& path() const { return path_; }
  void Take(const Process& process) const;

 private:
  const std::string path_;
};

// The total of the rows of that type and function.
uint64_t CountOf(std::string_view json_lines, std::string_view type, const std::string& function);

}  // namespace tracerd::rig
