#include "tests/support/sessions.h"

#include "lib/base/text.h"

namespace tracerd::rig {
namespace {

// That file of each of the process's threads.
Args ThreadFiles(pid_t pid, std::string_view name) {
  Args contents;
  for (const std::string& tid : ListDirectory(fmt::format("/proc/{}/task", pid)).value_or(Args())) {
    contents.push_back(ReadFile(fmt::format("/proc/{}/task/{}/{}", pid, tid, name)).value_or(""));
  }
  return contents;
}

}  // namespace

Args operator+(Args first, const Args& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

GatedWorkload::GatedWorkload(const User& user, const std::string& name, const Args& args)
    : Process(Args{Workload(name)} + args,
              {.user = user, .env = {"WORKLOAD_GATE=1"}, .interactive = true}) {
  EXPECT_TRUE(WaitForOut("ready"));
}

void GatedWorkload::RunToEnd() {
  CloseInput();
  EXPECT_EQ(Wait().status, 0);
}

std::vector<Json> Sessions(const Daemon& daemon, const User& user) {
  return RowsOfType(daemon.Ctl(user, {"session", "list", "--format", "json"}).out, "session");
}

bool WaitForSessions(const Daemon& daemon, size_t count, const User& user) {
  return WaitUntil([&] {
    const std::vector<Json> sessions = Sessions(daemon, user);
    return sessions.size() == count &&
           std::none_of(sessions.begin(), sessions.end(),
                        [](const Json& one) { return one["state"] == "starting"; });
  });
}

std::vector<int64_t> Offsets(std::string_view json_lines) {
  std::vector<int64_t> offsets;
  for (const Json& event : RowsOfType(json_lines, "event"))
    offsets.push_back(event["fields"]["offset"]);
  return offsets;
}

std::vector<int64_t> Range(int64_t begin, int64_t end) {
  std::vector<int64_t> numbers(end - begin);
  std::iota(numbers.begin(), numbers.end(), begin);
  return numbers;
}

size_t OpenFds(pid_t pid) {
  return ListDirectory(fmt::format("/proc/{}/fd", pid)).value_or(Args()).size();
}

std::vector<pid_t> HelpersOf(pid_t daemon) {
  std::vector<pid_t> helpers;
  for (const std::string& children : ThreadFiles(daemon, "children")) {
    for (const std::string_view id : Words(children)) {
      helpers.push_back(ParseInteger<pid_t>(id).value());
    }
  }
  return helpers;
}

size_t ThreadsNamed(pid_t pid, const std::string& name) {
  return std::ranges::count(ThreadFiles(pid, "comm"), name + "\n");
}

uint64_t ProcNumber(pid_t pid, std::string_view file, std::string_view key) {
  const std::string text = ReadFile(fmt::format("/proc/{}/{}", pid, file)).value_or("");
  const size_t at = text.find(fmt::format("{}:", key));
  return at == std::string::npos ? 0 : std::stoull(text.substr(at + key.size() + 1));
}

int64_t ScheduledNs(pid_t pid) {
  return std::stoll(Contents(fmt::format("/proc/{}/schedstat", pid)));
}

uint64_t StatusKiB(pid_t pid, std::string_view key) {
  const uint64_t kib = ProcNumber(pid, "status", key);
  EXPECT_NE(kib, 0) << "process " << pid << " has no " << key;
  return kib;
}

}  // namespace tracerd::rig
