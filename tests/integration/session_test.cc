#include <fcntl.h>
#include <sys/syscall.h>

#include "tests/rig/sanitizers.h"
#include "tests/support/sessions.h"

namespace tracerd::rig {
namespace {

using ::testing::HasSubstr;

using SessionLife = DaemonTest;
using HostSessionLife = DaemonTest;

Args TraceOf(const Process& target) { return {"trace", "-e", kLseek, "-p", target.pid_text()}; }

// Makes one lseek call, with the next offset, for each line of its input.
class Stepper : public Process {
 public:
  explicit Stepper(const User& user)
      : Process({"perl", "-e",
                 "$| = 1; open F, '/dev/null'; print 'ready'; $n = 0; "
                 "while (sysread STDIN, $c, 1) { sysseek F, 1000 + $n++, 0; print \"<$n>\" }"},
                {.user = user, .interactive = true}) {
    EXPECT_TRUE(WaitForOut("ready"));
  }
  void Step(int count) {
    Write(std::string(count, '\n'));
    EXPECT_TRUE(WaitForOut(fmt::format("<{}>", steps_ += count)));
  }

 private:
  int steps_ = 0;
};

TEST_F(SessionLife, CtrlCGivesTheWholeResult) {
  Stepper target(kPlainUser);
  Process client = StartCtl(kPlainUser, TraceOf(target) + kJson);
  ASSERT_TRUE(client.WaitForOut("header"));
  target.Step(5);
  const Outcome outcome = client.Stop(SIGINT);
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_EQ(Offsets(outcome.out), Range(1000, 1005));
  EXPECT_EQ(OnlyRowOfType(outcome.out, "summary")["reason"], "stopped");
}

TEST_F(HostSessionLife, CtrlCJustAfterTheEndStillGivesTheResult) {
  for (const bool attaches : {true, false}) {
    // A full pipe holds the client where it writes its result.
    int ends[2];
    ASSERT_EQ(pipe2(ends, O_CLOEXEC), 0);
    const Fd reading(ends[0]);
    Fd writing(ends[1]);
    ASSERT_EQ(WriteAll(ends[1], std::string(fcntl(ends[1], F_GETPIPE_SZ), ' ')), OkStatus());
    const Stepper target(kRoot);
    const Args what =
        attaches ? Args{"--duration", "10ms", "-p", target.pid_text()} : Args{"--", "true"};
    Process client(daemon().CtlCommand(Args{"stat", "-e", "page-faults"} + what),
                   {.stdout_fd = ends[1], .stderr_fd = ends[1]});
    writing = Fd();
    ASSERT_TRUE(WaitUntil([&] {
      return Contents(fmt::format("/proc/{}/syscall", client.pid()))
          .starts_with(fmt::format("{} ", SYS_write));
    }));
    client.Signal(SIGINT);
    Process reader({"cat", fmt::format("/proc/{}/fd/{}", getpid(), ends[0])});
    EXPECT_EQ(client.Wait().status, 0);
    EXPECT_TRUE(reader.WaitForOut("page-faults"));
  }
}

// As from systemd, or from timeout(1).
TEST_F(HostSessionLife, TwoSignalsAtOnceAreOneRequestToStop) {
  Stepper target(kPlainUser);
  Process client = StartCtl(kPlainUser, Args{"stat", "-p", target.pid_text()} + kJson);
  ASSERT_TRUE(client.WaitForOut("header"));
  for (const int number : {SIGSTOP, SIGTERM, SIGHUP}) client.Signal(number);
  const Outcome outcome = client.Stop(SIGCONT);
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_EQ(OnlyRowOfType(outcome.out, "summary")["reason"], "stopped");
}

TEST_F(SessionLife, SigtermGivesEveryClientItsSummary) {
  Stepper target(kRoot);
  Process client = StartCtl(kRoot, TraceOf(target) + kJson);
  ASSERT_TRUE(client.WaitForOut("header"));
  target.Step(3);
  daemon().Stop();
  const Outcome outcome = client.Wait();
  EXPECT_EQ(Offsets(outcome.out), Range(1000, 1003));
  EXPECT_EQ(OnlyRowOfType(outcome.out, "summary")["reason"], "shutdown");
}

TEST_F(SessionLife, AKilledClientsSessionIsReleased) {
  Stepper target(kPlainUser);
  ASSERT_EQ(Ctl(kRoot, {"trace", "-e", kLseek, "--", "true"}).status, 0);
  Process bystander = StartCtl(kPlainUser, TraceOf(target) + kJson);
  ASSERT_TRUE(bystander.WaitForOut("header"));
  const size_t fds = OpenFds(daemon().pid());
  for (const User& user : {kRoot, kPlainUser}) {
    Process client = StartCtl(user, TraceOf(target) + kJson);
    ASSERT_TRUE(client.WaitForOut("header"));
    client.Stop(SIGKILL);
    EXPECT_TRUE(WaitForSessions(daemon(), 1));
    EXPECT_TRUE(WaitUntil([&] { return OpenFds(daemon().pid()) <= fds; }));
  }
  target.Step(3);
  EXPECT_EQ(Offsets(bystander.Stop().out), Range(1000, 1003));
}

TEST_F(HostSessionLife, AStoppedClientHarmsNobodyAndBalancesItsAccounts) {
  constexpr uint64_t kProduced = 1'000'000;
  GatedWorkload target(kPlainUser, "lseek_loop", {std::to_string(kProduced)});
  const Args count = TraceOf(target) + kJson + Args{"--view", "count", "--buffer-size", "16M"};
  Process stopped = StartCtl(kPlainUser, count);
  Process running = StartCtl(kPlainUser, count);
  ASSERT_TRUE(stopped.WaitForOut("header") && running.WaitForOut("header"));
  stopped.Signal(SIGSTOP);
  target.CloseInput();
  const Json unharmed = OnlyRowOfType(running.Wait().out, "summary");
  EXPECT_EQ(unharmed["delivered"].get<uint64_t>() + unharmed["lost"].get<uint64_t>(), kProduced);
  if (!DaemonIsSanitized()) EXPECT_LT(StatusKiB(daemon().pid(), "RssAnon"), 64 << 10);

  stopped.Signal(SIGCONT);
  const Json summary = OnlyRowOfType(stopped.Wait().out, "summary");
  EXPECT_EQ(summary["delivered"].get<uint64_t>() + summary["lost"].get<uint64_t>(), kProduced);
}

TEST_F(HostSessionLife, ASubscriberThatFallsOutOfTheHistoryIsToldHowMuch) {
  // Each row brings a new string, which must not stay in memory either.
  constexpr uint64_t kProduced = 300'000;
  GatedWorkload target(kPlainUser, "rename_loop", {std::to_string(kProduced)});
  ASSERT_EQ(Ctl(kPlainUser, TraceOf(target) +
                                Args{"--detach", "busy", "--keep", "256K", "--buffer-size", "16M"})
                .status,
            0);
  Process slow = StartCtl(kPlainUser, Args{"session", "attach", "busy", "--view", "count"} + kJson);
  ASSERT_TRUE(slow.WaitForOut("header"));
  slow.Signal(SIGSTOP);
  target.CloseInput();
  ASSERT_TRUE(WaitUntil([&] { return Sessions(daemon()).at(0)["state"] == "ended"; }));
  EXPECT_LE(Sessions(daemon()).at(0)["history_bytes"], 256 << 10);
  slow.Signal(SIGCONT);
  const Outcome outcome = slow.Wait();
  const Json summary = OnlyRowOfType(outcome.out, "summary");
  EXPECT_EQ(summary["delivered"].get<uint64_t>() + summary["lost"].get<uint64_t>(), kProduced);
  EXPECT_THAT(outcome.err, HasSubstr("at the subscriber stage"));
}

TEST_F(SessionLife, ADetachedSessionPausesResumesAndClears) {
  Stepper target(kPlainUser);
  const auto session = [&](const std::string& action, const Args& more = {}) {
    const Outcome outcome = Ctl(kPlainUser, Args{"session", action, "mine"} + more);
    EXPECT_EQ(outcome.status, 0) << outcome;
    return outcome;
  };
  const auto shows = [&](const std::vector<int64_t>& offsets, const Args& more = {}) {
    return WaitUntil([&] { return Offsets(session("snapshot", kJson + more).out) == offsets; });
  };
  ASSERT_EQ(Ctl(kPlainUser, TraceOf(target) + Args{"--detach", "mine", "--paused"}).status, 0);
  EXPECT_THAT(Ctl(kPlainUser, TraceOf(target) + Args{"--detach", "mine"}).err,
              HasSubstr("already"));
  target.Step(2);
  session("resume");
  target.Step(3);
  session("pause");
  target.Step(1);
  EXPECT_TRUE(shows(Range(1002, 1005)));

  const std::string hint = session("snapshot", kJson).err;
  const std::string cursor = hint.substr(hint.rfind(' ') + 1, hint.size() - hint.rfind(' ') - 2);
  session("resume");
  target.Step(2);
  EXPECT_TRUE(shows(Range(1006, 1008), {"--cursor", cursor}));

  session("clear");
  target.Step(1);
  EXPECT_TRUE(shows({1008}));
  Process late = StartCtl(kPlainUser, Args{"session", "attach", "mine"} + kJson);
  ASSERT_TRUE(late.WaitForOut("1008"));
  session("stop");
  EXPECT_EQ(OnlyRowOfType(late.Wait().out, "summary")["delivered"], 1);
  EXPECT_TRUE(Sessions(daemon()).empty());
}

TEST_F(HostSessionLife, ADetachedSessionGoesAtItsTimeToLive) {
  const GatedWorkload target(kPlainUser, "lseek_loop", {});
  ASSERT_EQ(
      Ctl(kPlainUser, {"stat", "-p", target.pid_text(), "--detach", "brief", "--ttl", "200ms"})
          .status,
      0);
  EXPECT_TRUE(WaitForSessions(daemon(), 0));
}

TEST_F(HostSessionLife, ATriggerSavesWhatLedUpToIt) {
  StartDaemon({.config = fmt::format("state_directory = '{}'", temp_.Path("state"))});
  Stepper target(kPlainUser);
  const std::string spec = temp_.Write("spec.toml", fmt::format(R"(
      keep = "1h"
      snapshots.min_interval = "1h"
      [[sources]]
      events.select = [{{name = "{0}"}}]
      [[sources]]
      trigger = true
      events.select = [{{name = "{0}", filter = "offset >= 1004"}}])",
                                                                kLseek));
  ASSERT_EQ(Ctl(kPlainUser, {"run", spec, "-p", target.pid_text(), "--detach", "flight"}).status,
            0);
  const auto saved = [&](const User& user) {
    return RowsOfType(Ctl(user, Args{"recording", "list"} + kJson).out, "recording");
  };
  target.Step(5);
  ASSERT_TRUE(WaitUntil([&] { return !saved(kPlainUser).empty(); }));
  target.Step(1);
  ASSERT_EQ(Ctl(kPlainUser, {"session", "stop", "flight"}).status, 0);
  ASSERT_EQ(saved(kPlainUser).size(), 1) << "the second trigger came within the least interval";
  EXPECT_TRUE(daemon().process().WaitForErr("ignoring triggers"));

  const std::string name = saved(kPlainUser)[0]["name"];
  EXPECT_TRUE(saved(kOtherUser).empty());
  EXPECT_EQ(
      Ctl(kOtherUser, {"recording", "fetch", "../65534/" + name, "-o", temp_.Path("x.tracer")})
          .status,
      1);
  ASSERT_EQ(Ctl(kPlainUser, {"recording", "fetch", name, "-o", temp_.Path("a.tracer")}).status, 0);
  EXPECT_THAT(Offsets(Tracerctl(kPlainUser, Args{"report", temp_.Path("a.tracer")} + kJson).out),
              testing::ElementsAre(1000, 1001, 1002, 1003, 1004, 1004));
  EXPECT_EQ(Ctl(kPlainUser, {"recording", "delete", name}).status, 0);
  EXPECT_TRUE(saved(kPlainUser).empty());
}

TEST_F(HostSessionLife, SnapshotsStayUnderTheirCapOnDisk) {
  StartDaemon({.config = fmt::format("state_directory = '{}'", temp_.Path("state"))});
  const GatedWorkload target(kRoot, "lseek_loop", {});
  const std::string spec =
      temp_.Write("spec.toml", "snapshots.disk = '10K'\n[[sources]]\ncounters = {}\n");
  ASSERT_EQ(Ctl(kRoot, {"run", spec, "-p", target.pid_text(), "--detach", "capped"}).status, 0);
  std::string newest;
  for (int i = 0; i < 5; ++i) newest = Ctl(kRoot, {"session", "snapshot", "capped"}).out;
  const Outcome listed = Ctl(kRoot, Args{"recording", "list"} + kJson);
  EXPECT_EQ(RowsOfType(listed.out, "recording").size(), 3);
  EXPECT_THAT(listed.out, HasSubstr(newest.substr(0, newest.size() - 1)));
}

TEST_F(HostSessionLife, ASnapshotOverAPlainUsersShareOfTheDiskIsNotWrittenToItsEnd) {
  StartDaemon(
      {.config = fmt::format("state_directory = '{}'\nrecordings = '64K'", temp_.Path("state"))});
  const GatedWorkload steady(kPlainUser, "lseek_loop", {});
  // So many that the history is far larger than either share, however well it compresses.
  GatedWorkload busy(kPlainUser, "lseek_loop", {"500000"});
  const std::string pids = steady.pid_text() + "," + busy.pid_text();
  ASSERT_EQ(Ctl(kPlainUser, {"trace", "-e", kLseek, "-p", pids, "--detach", "big"}).status, 0);
  busy.RunToEnd();
  const auto saves = [&](const User& user) {
    const uint64_t before = ProcNumber(daemon().pid(), "io", "wchar");
    const Outcome outcome = Ctl(user, {"session", "snapshot", "big"});
    return std::pair(outcome, ProcNumber(daemon().pid(), "io", "wchar") - before);
  };
  const auto [refused, refused_bytes] = saves(kPlainUser);
  EXPECT_EQ(refused.status, 1);
  EXPECT_THAT(refused.err, HasSubstr("over the cap of 8 KiB; keep less, or raise the config's"));
  EXPECT_THAT(RowsOfType(Ctl(kPlainUser, Args{"recording", "list"} + kJson).out, "recording"),
              testing::IsEmpty());
  // Root's share is eight times as large, so more of the same history is written.
  EXPECT_LT(refused_bytes + 8192, saves(kRoot).second);
}

TEST_F(HostSessionLife, ATraceOutlastsBuffersThatCannotBeReadForAWhile) {
  SKIP_IF(DaemonIsSanitized(), "a sanitizer's runtime must be the first library");
  const std::string failing = temp_.Write("failing", "");
  StartDaemon({.env = {"LD_PRELOAD=" + Workload("failing_reads"), "FAILING_READS=" + failing}});
  Stepper target(kRoot);
  Process client = StartCtl(kRoot, TraceOf(target) + kJson);
  ASSERT_TRUE(client.WaitForOut("header"));
  target.Step(5);
  ASSERT_TRUE(daemon().process().WaitForErr("a read failed 3"));
  ASSERT_EQ(unlink(failing.c_str()), 0);
  target.Step(2);
  const Outcome outcome = client.Stop();
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_EQ(Offsets(outcome.out), Range(1000, 1007));
}

TEST_F(HostSessionLife, AUnitThatNeverRanIsAnError) {
  const Outcome outcome =
      Ctl(kRoot, {"stat", "--unit", "tracerd-test-absent", "--duration", "100ms"});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("unit tracerd-test-absent was never seen running"));
}

TEST_F(HostSessionLife, AReloadKeepsUnchangedStandingSessions) {
  const GatedWorkload target(kRoot, "lseek_loop", {});
  const auto standing = [&](const std::string& name) {
    return fmt::format(
        "[[sessions]]\nname = '{}'\ntarget.pids = [{}]\nsources = [{{counters = {{}}}}]\n", name,
        target.pid());
  };
  StartDaemon({.config = standing("kept") + standing("dropped")});
  ASSERT_TRUE(WaitForSessions(daemon(), 2));
  ASSERT_EQ(WriteFile(daemon().config_path(), standing("added") + standing("kept")), OkStatus());
  daemon().process().Signal(SIGHUP);
  ASSERT_TRUE(daemon().process().WaitForErr("reloaded the config"));
  const std::vector<Json> sessions = Sessions(daemon());
  ASSERT_EQ(sessions.size(), 2);
  EXPECT_EQ(std::tie(sessions[0]["id"], sessions[0]["name"], sessions[1]["name"]),
            std::tuple(1, "kept", "added"));
}

}  // namespace
}  // namespace tracerd::rig
