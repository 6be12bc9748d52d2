#include "tests/support/sessions.h"

#include "lib/base/text.h"

namespace tracerd::rig {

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

uint64_t StatusKiB(pid_t pid, std::string_view key) {
  const std::string status = Contents(fmt::format("/proc/{}/status", pid));
  return std::stoull(status.substr(status.find(key) + key.size() + 1));
}

}  // namespace tracerd::rig
