// What a recording holds when the client or the daemon is killed.
#include <unistd.h>

#include "tests/support/sessions.h"

namespace tracerd::rig {
namespace {

class HostRecordingCrash : public DaemonTest {
 protected:
  std::vector<Json> Reported(const std::string& type) const {
    return RowsOfType(Tracerctl(kPlainUser, {"report", recording_, "--format", "json"}).out, type);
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
  for (bool kills_daemon = false; const auto& [verb, type, key] : verbs) {
    SCOPED_TRACE(testing::PrintToString(verb));
    unlink(recording_.c_str());
    Process client = StartCtl(kPlainUser, verb + Args{"-p", target.pid_text(), "-o", recording_});
    const auto total = [&] {
      const std::vector<Json> rows = Reported(type);
      return rows.empty() ? 0 : rows[0][key].get<uint64_t>();
    };
    uint64_t first = 0;
    ASSERT_TRUE(WaitUntil([&] { return (first = total()) > 0; }));
    // The next reading is added to the same row.
    ASSERT_TRUE(WaitUntil([&] { return total() > first; }));
    if (kills_daemon) {
      daemon().Crash();
      EXPECT_EQ(client.Wait().status, 1);
      daemon().Start();
    } else {
      client.Stop(SIGKILL);
    }
    EXPECT_GT(total(), first);
    kills_daemon = !kills_daemon;
  }
}

TEST_F(HostRecordingCrash, FrequentReadingsAddUpToTheIntervalsThatWereAsked) {
  const Outcome live =
      Ctl(kPlainUser, {"stat", "-e", kLseek, "-I", "1200", "-o", recording_, "-o",
                       temp_.Path("a.json"), "--", Workload("lseek_loop"), "2000", "1000"});
  ASSERT_EQ(live.status, 0) << live;
  const std::string json = Contents(temp_.Path("a.json"));
  const std::vector<Json> rows = RowsOfType(json, "counter");
  EXPECT_EQ(Reported("counter"), rows);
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
