#include "daemon/host/proc.h"
#include "tests/support/sessions.h"

namespace tracerd::rig {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

// The calls that the workload `family` makes.
constexpr int kOwnCalls = 1 + 2;
constexpr int kCallsWithFutureChildren = kOwnCalls + 4;
constexpr int kAllCalls = kCallsWithFutureChildren + 8 + 16;

// Whichever verb made the output.
int CallsIn(const Outcome& outcome) {
  EXPECT_EQ(outcome.status, 0) << outcome;
  int calls = 0;
  for (const Json& row : ParseJsonLines(outcome.out)) {
    if (row["type"] == "event") ++calls;
    if (row["type"] == "counter") calls += row.value("value", 0);
    if (row["type"] == "call_total") calls += row.value("count", 0);
  }
  return calls;
}

class Descendants : public DaemonTest {
 protected:
  Outcome Measure(const User& user, const Args& args, Process& target) {
    Process client = StartCtl(user, args + kJson);
    EXPECT_TRUE(client.WaitForOut("header"));
    target.CloseInput();
    return client.Wait();
  }

  void ExpectAllOrNone(const User& user, const Args& verb) {
    SCOPED_TRACE(fmt::format("uid {}: {}", user.uid, fmt::join(verb, " ")));
    GatedWorkload all(user, "family", {});
    EXPECT_EQ(CallsIn(Measure(user, verb + Args{"-p", all.pid_text()}, all)), kAllCalls);
    GatedWorkload none(user, "family", {});
    EXPECT_EQ(CallsIn(Measure(user, verb + Args{"-p", none.pid_text(), "--no-children"}, none)),
              kOwnCalls);
  }
};
using HostDescendants = Descendants;
using GuestDescendants = Descendants;

TEST_F(Descendants, CountersAndTracesTakeAllOrNone) {
  SKIP_UNLESS(KernelAtLeast(5, 13), "before Linux 5.13, --no-children is refused");
  ExpectAllOrNone(kPlainUser, kCountLseeks);
  ExpectAllOrNone(kPlainUser, kTraceLseeks);
  ExpectAllOrNone(kRoot, kTraceLseeks);
}

TEST_F(HostDescendants, CountersByThreadAndProbesTakeAllOrNone) {
  ExpectAllOrNone(kPlainUser, kCountLseeks + Args{"--per-thread"});
  for (const User& user : {kPlainUser, kRoot}) {
    ExpectAllOrNone(user, {"calls", Workload("family") + ":Work"});
  }
}

TEST_F(GuestDescendants, KernelCallsTakeAllOrNone) {
#if defined(__aarch64__)
  ExpectAllOrNone(kRoot, {"calls", "__arm64_sys_lseek"});
#else
  ExpectAllOrNone(kRoot, {"calls", "ksys_lseek"});
#endif
}

TEST_F(HostDescendants, ACommandCanLeaveOutItsChildren) {
  const Args command = kJson + Args{"--", Workload("family")};
  EXPECT_EQ(CallsIn(Ctl(kPlainUser, kCountLseeks + command)), kAllCalls);
  EXPECT_EQ(CallsIn(Ctl(kPlainUser, kCountLseeks + Args{"--no-children"} + command)), kOwnCalls);
  EXPECT_THAT(Ctl(kRoot, kCountLseeks + Args{"--no-children", "-t", "1"}).err,
              HasSubstr("goes with -p"));
}

TEST_F(HostDescendants, ThePidsOfASpecTakeOnlyFutureChildren) {
  GatedWorkload target(kPlainUser, "family", {});
  const std::string spec = temp_.Write(
      "spec.toml", fmt::format("target.pids = [{}]\n[[sources]]\ncounters.events = ['{}']\n",
                               target.pid(), kLseek));
  EXPECT_EQ(CallsIn(Measure(kPlainUser, {"run", spec}, target)), kCallsWithFutureChildren);
}

TEST_F(HostDescendants, AProcessThatIsNamedTwiceOrIsAlsoADescendantCountsOnce) {
  GatedWorkload target(kPlainUser, "family", {});
  const pid_t child = ListChildren(target.pid(), target.pid()).at(0);
  const std::string pids = fmt::format("{0},{1},{1}", child, target.pid());
  EXPECT_EQ(CallsIn(Measure(kPlainUser, kCountLseeks + Args{"-p", pids}, target)), kAllCalls);
}

TEST_F(HostDescendants, ThoseThatAreForkedDuringTheAttachCountOnce) {
  // Each process forks the next, and makes its one call when the input is closed.
  const std::string chain = R"($| = 1; print 'ready';
      for (2 .. 100) { select undef, undef, undef, 0.002; last if fork }
      sysread STDIN, $byte, 1; getppid; wait)";
  for (const auto& [user, verb] :
       {std::pair(kPlainUser, "stat"), {kPlainUser, "trace"}, {kRoot, "trace"}}) {
    Process target({"perl", "-e", chain}, {.user = user, .interactive = true});
    ASSERT_TRUE(target.WaitForOut("ready"));
    const Outcome outcome =
        Measure(user, {verb, "-e", "syscalls:sys_enter_getppid", "-p", target.pid_text()}, target);
    EXPECT_LE(CallsIn(outcome), 100) << verb;
    // The attach gives up on a target that is never still, and says so.
    if (RowsOfType(outcome.out, "note").empty()) EXPECT_EQ(CallsIn(outcome), 100) << verb;
  }
}

TEST_F(HostDescendants, WithoutChildrenATraceStillHasTheSwitchesToTheTarget) {
  GatedWorkload target(kRoot, "family", {});
  const Outcome outcome = Measure(
      kRoot, {"trace", "-e", "sched:sched_switch", "--no-children", "-p", target.pid_text()},
      target);
  int switches_in = 0;
  for (const Json& event : RowsOfType(outcome.out, "event")) {
    switches_in += event["pid"] != target.pid() && event["fields"]["next_pid"] == target.pid();
  }
  EXPECT_GT(switches_in, 0) << outcome;
}

TEST_F(HostDescendants, TheSessionLastsUntilTheDescendantsHaveGoneToo) {
  Process parent({"sh", "-c", R"(exec 3<&0; "$0" 5 <&3 & wait)", Workload("lseek_loop")},
                 {.user = kPlainUser, .env = {"WORKLOAD_GATE=1"}, .interactive = true});
  ASSERT_TRUE(parent.WaitForOut("ready"));
  ASSERT_EQ(
      Ctl(kPlainUser, kCountLseeks + Args{"-p", parent.pid_text(), "--detach", "tree"}).status, 0);
  kill(parent.pid(), SIGKILL);
  ASSERT_TRUE(WaitUntil([&] { return ReadTaskStatus(parent.pid())->exited(); }));
  // The session looks at its target before it takes an order.
  ASSERT_EQ(Ctl(kPlainUser, {"session", "resume", "tree"}).status, 0);
  const Outcome outcome = Measure(kPlainUser, {"session", "attach", "tree"}, parent);
  EXPECT_EQ(CallsIn(outcome), 5);
  EXPECT_EQ(OnlyRowOfType(outcome.out, "summary")["reason"], "target_exited");
}

TEST_F(Descendants, ALaterChildIsFollowedAfterItsParentHasExited) {
  const std::string daemonise = R"($| = 1; print 'ready'; sysread STDIN, $byte, 1; exit if fork;
      sysread STDIN, $byte, 1; getppid for 1 .. 5)";
  for (const auto& [user, verb] : {std::pair(kPlainUser, "stat"), {kRoot, "trace"}}) {
    Process parent({"perl", "-e", daemonise}, {.user = user, .interactive = true});
    ASSERT_TRUE(parent.WaitForOut("ready"));
    const Args detach = {"-p", parent.pid_text(), "--detach", verb};
    ASSERT_EQ(Ctl(user, Args{verb, "-e", "syscalls:sys_enter_getppid"} + detach).status, 0);
    parent.Write("x");
    ASSERT_TRUE(WaitUntil([&] { return ReadTaskStatus(parent.pid())->exited(); }));
    // The session looks at its target before it takes an order.
    ASSERT_EQ(Ctl(user, {"session", "resume", verb}).status, 0);
    const Outcome outcome = Measure(user, {"session", "attach", verb}, parent);
    EXPECT_EQ(CallsIn(outcome), 5) << verb;
    EXPECT_EQ(OnlyRowOfType(outcome.out, "summary")["reason"], "target_exited");
  }
}

TEST_F(HostDescendants, ThoseOfAnotherUserAreSkippedWithANoteThatNamesNone) {
  const std::string script = R"(
      setpriv --reuid=65533 --regid=65533 --clear-groups sh -c 'echo other; exec sleep 600' &
      exec setpriv --reuid=65534 --regid=65534 --clear-groups "$0" 5)";
  Process target({"sh", "-c", script, Workload("lseek_loop")},
                 {.env = {"WORKLOAD_GATE=1"}, .interactive = true});
  ASSERT_TRUE(target.WaitForOut("ready") && target.WaitForOut("other"));
  const pid_t other = ListChildren(target.pid(), target.pid()).at(0);
  const Outcome outcome = Measure(kPlainUser, kTraceLseeks + Args{"-p", target.pid_text()}, target);
  kill(other, SIGKILL);
  EXPECT_EQ(CallsIn(outcome), 5);
  EXPECT_THAT(outcome.err, HasSubstr("descendants are not yours"));
  EXPECT_THAT(outcome.err, Not(testing::ContainsRegex("[0-9]|sleep")));
}

TEST_F(HostDescendants, TheClientIsNotMeasuredWithTheShellThatStartedIt) {
  const Args trace = {"trace", "-e", "syscalls:sys_enter_write", "--duration", "200ms"};
  const Outcome outcome = RunProgram(kPlainUser, Args{"sh", "-c", R"("$@" -p $$; exit)", "sh"} +
                                                     daemon().CtlCommand(trace + kJson));
  EXPECT_EQ(CallsIn(outcome), 0) << outcome;
}

TEST_F(HostDescendants, TheReadersOfTheClientsOutputAreNotMeasured) {
  // The client starts once its input is closed, which is after the last reader has started.
  const std::string script =
      R"({ echo ready; read line; exec "$@" -p $$; } | cat | { cat; true; }; exit)";
  const Args trace = {"trace", "-e", "syscalls:sys_enter_write", "--duration", "200ms"};
  Process shell(Args{"sh", "-c", script, "sh"} + daemon().CtlCommand(trace + kJson),
                {.user = kPlainUser, .interactive = true});
  ASSERT_TRUE(shell.WaitForOut("ready\n"));
  shell.CloseInput();
  Outcome outcome = shell.Wait();
  outcome.out.erase(0, outcome.out.find('\n') + 1);
  EXPECT_EQ(OnlyRowOfType(outcome.out, "summary")["delivered"], 0) << outcome.err;
}

}  // namespace
}  // namespace tracerd::rig
