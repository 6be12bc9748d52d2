// What a recording holds when the client or the daemon is killed.
#include <unistd.h>

#include <deque>

#include "tests/support/sessions.h"

namespace tracerd::rig {
namespace {

class HostRecordingCrash : public DaemonTest {
 protected:
  static std::vector<Json> Reported(const std::string& path, const std::string& type) {
    return RowsOfType(Tracerctl(kPlainUser, {"report", path, "--format", "json"}).out, type);
  }

  const std::string recording_ = temp_.Path("a.tracer");
  const std::string step_ = Workload("steady_calls") + ":step";
};

TEST_F(HostRecordingCrash, TotalsAreInTheFileLongBeforeTheyAreDue) {
  const Process target({Workload("steady_calls")}, {.user = kPlainUser, .interactive = true});
  const std::tuple<Args, std::string, std::string> verbs[] = {
      {{"stat", "-e", "task-clock"}, "counter", "value"},
      {{"stat", "-e", "task-clock", "-I", "1h"}, "counter", "value"},
      {{"latency", step_}, "latency", "count"},
      {{"latency", step_, "--interval", "1h"}, "latency", "count"},
      {{"calls", step_}, "call_count", "count"}};
  const auto path = [&](size_t i) { return temp_.Path(fmt::format("{}.tracer", i)); };
  const auto total = [&](size_t i) {
    const auto& [verb, type, key] = verbs[i];
    const std::vector<Json> rows = Reported(path(i), type);
    return rows.empty() ? 0 : rows[0][key].get<uint64_t>();
  };
  std::deque<Process> clients;
  for (const auto& [verb, type, key] : verbs) {
    const Args options = {"-p", target.pid_text(), "-o", path(clients.size())};
    clients.emplace_back(daemon().CtlCommand(verb + options), ProcessOptions{.user = kPlainUser});
  }
  std::vector<uint64_t> first(clients.size());
  for (size_t i = 0; i < clients.size(); ++i) {
    ASSERT_TRUE(WaitUntil([&] { return (first[i] = total(i)) > 0; })) << clients[i].err();
  }
  for (size_t i = 0; i < clients.size(); ++i) {
    // The next reading is added to the same row.
    ASSERT_TRUE(WaitUntil([&] { return total(i) > first[i]; })) << i;
    if (i % 2 == 0) clients[i].Stop(SIGKILL);
  }
  daemon().Crash();
  for (size_t i = 0; i < clients.size(); ++i) {
    if (i % 2 == 1) EXPECT_EQ(clients[i].Wait().status, 1) << i;
    EXPECT_GT(total(i), first[i]) << i;
  }
  // The next start sweeps up the probes.
  daemon().Start();
}

TEST_F(HostRecordingCrash, FrequentReadingsAddUpToTheIntervalsThatWereAsked) {
  const Outcome live =
      Ctl(kPlainUser, {"stat", "-e", kLseek, "-I", "1200", "-o", recording_, "-o",
                       temp_.Path("a.json"), "--", Workload("lseek_loop"), "2000", "1000"});
  ASSERT_EQ(live.status, 0) << live;
  const std::string json = Contents(temp_.Path("a.json"));
  const std::vector<Json> rows = RowsOfType(json, "counter");
  EXPECT_EQ(Reported(recording_, "counter"), rows);
  EXPECT_GE(rows.size(), 2);
  uint64_t calls = 0;
  uint64_t elapsed_ns = 0;
  for (const Json& row : rows) {
    calls += row["value"].get<uint64_t>();
    elapsed_ns += row["elapsed_ns"].get<uint64_t>();
  }
  EXPECT_EQ(calls, 2000);
  EXPECT_LE(rows.size(), elapsed_ns / 1'200'000'000 + 1);
}

TEST_F(HostRecordingCrash, ASessionThatDiesWithoutARowLeavesTheOlderFile) {
  const std::string old = temp_.Write("old.tracer", "precious");
  GatedWorkload idle(kRoot, "lseek_loop", {"1"});
  Process client = StartCtl(kRoot, {"trace", "-e", kLseek, "-p", idle.pid_text(), "-o", old, "-o",
                                    "-", "--format", "json"});
  ASSERT_TRUE(client.WaitForOut("\"header\""));
  daemon().Crash();
  EXPECT_THAT(client.Wait().err, testing::HasSubstr("old.tracer is left as it was"));
  EXPECT_EQ(Contents(old), "precious");
  // The next start sweeps up the tracefs instance.
  daemon().Start();
}

}  // namespace
}  // namespace tracerd::rig
