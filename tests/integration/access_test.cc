#include <sys/statvfs.h>

#include "tests/support/sessions.h"

namespace tracerd::rig {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

using Access = DaemonTest;
using HostAccess = DaemonTest;

void ExpectRefusal(const Outcome& outcome, const std::string& reason, int status = 1) {
  EXPECT_EQ(outcome.status, status) << outcome;
  EXPECT_THAT(outcome.err, HasSubstr(reason));
  EXPECT_EQ(std::count(outcome.err.begin(), outcome.err.end(), '\n'), 1) << outcome;
  EXPECT_EQ(outcome.out, "");
}

TEST_F(Access, APlainUserIsRefusedWithTheReason) {
  const GatedWorkload theirs(kOtherUser, "lseek_loop", {});
  ExpectRefusal(Ctl(kPlainUser, {"stat", "-p", theirs.pid_text()}), "belongs to another user");
  ExpectRefusal(Ctl(kPlainUser, {"profile", "-t", theirs.pid_text()}), "belongs to another user");
  ExpectRefusal(Ctl(kPlainUser, {"stat", "-a"}), "needs scope host");
  ExpectRefusal(Ctl(kPlainUser, {"stat", "-G", "/"}), "needs scope host");
  ExpectRefusal(Ctl(kPlainUser, {"trace", "-e", "sched:sched_switch", "--", "true"}),
                "needs scope host", 125);
  EXPECT_THAT(daemon().log(), HasSubstr("audit: user=nobody uid=65534 scope=own from=pid:"));
  EXPECT_THAT(daemon().log(), HasSubstr("refused=\"process " + theirs.pid_text()));
}

TEST_F(HostAccess, AnotherUsersSessionIsNeitherShownNorReached) {
  const GatedWorkload theirs(kOtherUser, "lseek_loop", {});
  ASSERT_EQ(Ctl(kOtherUser, {"stat", "-p", theirs.pid_text(), "--detach", "secret"}).status, 0);
  EXPECT_TRUE(Sessions(daemon(), kPlainUser).empty());
  for (const char* action : {"attach", "stop", "pause", "clear", "snapshot"}) {
    for (const char* session : {"secret", "1"}) {
      ExpectRefusal(Ctl(kPlainUser, {"session", action, session}),
                    "cannot reach another user's session");
    }
  }
  EXPECT_EQ(Sessions(daemon(), kOtherUser).size(), 1);
  EXPECT_EQ(Ctl(kRoot, {"session", "stop", "secret"}).status, 0);
}

TEST_F(Access, ATraceEndsAtASetUidExecAndSaysWhy) {
  SKIP_UNLESS(KernelAtLeast(5, 17), "before Linux 5.17, the trace has a second note");
  struct statvfs mount{};
  statvfs(temp_.path().c_str(), &mount);
  SKIP_IF(mount.f_flag & ST_NOSUID, "the temporary folder is mounted nosuid");
  const std::string program = temp_.Copy(Workload("lseek_loop"), "privileged", 04755);
  for (const Args& command : {Args{program, "50"}, Args{"sh", "-c", "exec " + program + " 50"}}) {
    const Outcome outcome =
        Ctl(kPlainUser, Args{"trace", "-e", kLseek, "--format", "json", "--"} + command);
    EXPECT_EQ(outcome.status, 0) << outcome;
    EXPECT_EQ(Offsets(outcome.out).size(), 0);
    EXPECT_EQ(OnlyRowOfType(outcome.out, "summary")["reason"], "detached_at_exec");
    EXPECT_THAT(outcome.err, HasSubstr("set-uid"));
  }
  const Outcome of_child =
      Ctl(kPlainUser, {"trace", "-e", kLseek, "--format", "json", "--", "sh", "-c",
                       program + " 50; " + Workload("lseek_loop") + " 3; true"});
  EXPECT_EQ(Offsets(of_child.out), Range(0, 3));
  // The daemon's own check can come just before the kernel's.
  EXPECT_THAT(OnlyRowOfType(of_child.out, "note")["code"].get<std::string>(),
              testing::AnyOf("detached_at_exec", "task_dropped"));
  const Outcome counted =
      Ctl(kPlainUser, {"stat", "-e", kLseek, "--format", "json", "--", "sh", "-c",
                       program + " 50; " + Workload("lseek_loop") + " 3; true"});
  EXPECT_EQ(OnlyRowOfType(counted.out, "counter")["value"], 3);
  EXPECT_EQ(OnlyRowOfType(counted.out, "note")["code"], "detached_at_exec");
  const Outcome as_root =
      Ctl(kRoot, {"trace", "-e", kLseek, "--format", "json", "--", program, "50"});
  EXPECT_EQ(Offsets(as_root.out), Range(0, 50));
}

// As from systemd 254, where pam_systemd gives a desktop login this ambient capability.
TEST_F(Access, OfAllCapabilitiesOnlyWakeAlarmLeavesAProcessTheUsersOwn) {
  const auto count_with = [&](const std::string& capabilities) {
    return RunProgram(Args{"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups",
                           "--inh-caps=" + capabilities, "--ambient-caps=" + capabilities} +
                      daemon().CtlCommand({"stat", "-e", kLseek, "--format", "json", "--",
                                           Workload("lseek_loop"), "7"}));
  };
  const Outcome desktop = count_with("+wake_alarm");
  EXPECT_EQ(OnlyRowOfType(desktop.out, "counter")["value"], 7) << desktop;
  ExpectRefusal(count_with("+wake_alarm,+net_raw"), "holds capabilities", 125);
}

TEST_F(HostAccess, AProcessThatStopsBeingDumpableIsLetGo) {
  Process target({"/usr/bin/python3", "-c",
                  "import ctypes, sys; print('ready', flush=True); input(); "
                  "ctypes.CDLL(None).prctl(4, 0); input()"},
                 {.user = kPlainUser, .interactive = true});
  ASSERT_TRUE(target.WaitForOut("ready"));
  Process client = StartCtl(kPlainUser, {"stat", "--format", "json", "-p", target.pid_text()});
  ASSERT_TRUE(client.WaitForOut("header"));
  target.Write("\n");
  EXPECT_EQ(OnlyRowOfType(client.Wait().out, "summary")["reason"], "access_lost");
  ExpectRefusal(Ctl(kPlainUser, {"stat", "-p", target.pid_text()}), "is not dumpable");
}

TEST_F(HostAccess, AProcessInTheCallersOwnUserNamespaceIsTheirs) {
  SKIP_IF(RunProgram(kPlainUser, {"unshare", "-Ur", "true"}).status != 0,
          "plain users cannot make user namespaces here");
  Process target({"unshare", "-Ur", "sh", "-c", "echo ready; while :; do :; done"},
                 {.user = kPlainUser});
  ASSERT_TRUE(target.WaitForOut("ready"));
  Process client = StartCtl(kPlainUser, {"profile", "--format", "json", "-p", target.pid_text()});
  ASSERT_TRUE(client.WaitForOut("__libc_start_"));
  EXPECT_EQ(client.Stop().status, 0);
  ExpectRefusal(Ctl(kOtherUser, {"stat", "-p", target.pid_text()}), "belongs to another user");
}

TEST_F(HostAccess, AProcessInRootsUserNamespaceIsNotTheCallersEvenWithTheirIds) {
  SKIP_IF(RunProgram({"unshare", "-U", "true"}).status != 0, "there are no user namespaces here");
  Process target({"/usr/bin/python3", "-c",
                  "import ctypes, os; libc = ctypes.CDLL(None); libc.unshare(0x10000000); "
                  "print('ready', flush=True); input(); os.setgid(0); os.setuid(0); "
                  "libc.prctl(4, 1); print('mapped', flush=True); input()"},
                 {.interactive = true});
  ASSERT_TRUE(target.WaitForOut("ready"));
  for (const char* map : {"uid_map", "gid_map"}) {
    ASSERT_EQ(WriteFile(fmt::format("/proc/{}/{}", target.pid(), map), "0 65534 1\n"), OkStatus());
  }
  target.Write("\n");
  ASSERT_TRUE(target.WaitForOut("mapped"));
  ExpectRefusal(Ctl(kPlainUser, {"stat", "-p", target.pid_text(), "--duration", "1ms"}),
                "another's user namespace");
}

TEST_F(Access, APlainUsersOutputHoldsNoKernelAddress) {
  const std::string recording = temp_.Path("a.tracer");
  const Outcome outcome =
      Ctl(kPlainUser, {"profile", "--format", "json", "-o", "-", "-o", recording, "--",
                       Workload("lseek_loop"), InGuest() ? "200000" : "3000000"});
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.out, AllOf(HasSubstr("[kernel]"), Not(testing::ContainsRegex(kKernelAddress)),
                                 Not(testing::ContainsRegex("do_syscall|el0_svc"))));
}

// gRPC names a connection by its fd, and fds are reused at once.
TEST_F(HostAccess, IdentityIsRightWhileConnectionsComeAndGo) {
  const auto loop = [&](const User& user) {
    return Process(
        Args{"sh", "-c", "for i in $(seq 40); do \"$@\"; done", "sh"} +
            daemon().CtlCommand({"stat", "-e", "page-faults", "--format", "json", "--", "true"}),
        {.user = user});
  };
  Process root = loop(kRoot);
  Process plain = loop(kPlainUser);
  for (const auto& [process, scope] : {std::pair(&root, "host"), std::pair(&plain, "own")}) {
    const std::vector<Json> headers = RowsOfType(process->Wait().out, "header");
    EXPECT_EQ(headers.size(), 40);
    for (const Json& header : headers) EXPECT_EQ(header["scope"], scope);
  }
}

TEST_F(Access, APidIsReadInTheCallersNamespace) {
  const Outcome outcome = RunProgram(Args{"unshare", "--pid", "--fork", "--mount-proc"} +
                                     daemon().CtlCommand({"trace", "-e", kLseek, "--format", "json",
                                                          "--", Workload("lseek_loop"), "20"}));
  EXPECT_EQ(Offsets(outcome.out), Range(0, 20)) << outcome;
}

TEST_F(HostAccess, TheConfigChangesScopesAndLimitsOnReload) {
  StartDaemon({.config = "access.own = ['65534']\nlimits.own.sessions = 1\n"});
  ExpectRefusal(Ctl(kOtherUser, {"stat", "--", "true"}), "has no scope on this host", 125);
  const GatedWorkload target(kPlainUser, "lseek_loop", {});
  ASSERT_EQ(Ctl(kPlainUser, {"stat", "-p", target.pid_text(), "--detach", "first"}).status, 0);
  ExpectRefusal(Ctl(kPlainUser, {"stat", "--", "true"}), "limits.own.sessions", 125);
  EXPECT_EQ(Ctl(kRoot, {"stat", "--", "true"}).status, 0);

  ASSERT_EQ(WriteFile(daemon().config_path(), "access.own = 3\n"), OkStatus());
  daemon().process().Signal(SIGHUP);
  ASSERT_TRUE(daemon().process().WaitForErr("keeping the old config"));
  ExpectRefusal(Ctl(kOtherUser, {"stat", "--", "true"}), "has no scope on this host", 125);

  ASSERT_EQ(WriteFile(daemon().config_path(), "# the defaults\n"), OkStatus());
  daemon().process().Signal(SIGHUP);
  ASSERT_TRUE(daemon().process().WaitForErr("reloaded the config"));
  EXPECT_EQ(Ctl(kOtherUser, {"stat", "--", "true"}).status, 0);
  EXPECT_EQ(Sessions(daemon(), kPlainUser).size(), 1);
}

}  // namespace
}  // namespace tracerd::rig
