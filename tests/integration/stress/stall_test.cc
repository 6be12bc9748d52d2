// Something that the daemon waits for stops answering: the directory service, a helper, a peer.
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "lib/base/clock.h"
#include "lib/base/units.h"
#include "tests/integration/stress/stress.h"
#include "tests/support/kernel_state.h"
#include "tests/support/remote.h"

namespace tracerd::rig {
namespace {

using ::testing::HasSubstr;
using ::testing::IsEmpty;

using HostStalls = StressTest;
using SystemdStalls = StressTest;

TEST_F(HostStalls, ASlowDirectoryServiceDelaysOnlyTheCallThatAsksIt) {
  temp_.Copy(Workload("slow_directory"), "libnss_slow.so.2");
  const std::string lock_path = temp_.Write("lock", "");
  // In a mount namespace of the daemon's own.
  StartDaemon(
      {.config = "access.host = ['unknown-user', 'root']",
       .env = {"LD_LIBRARY_PATH=" + temp_.path(), "SLOW_DIRECTORY_LOCK=" + lock_path},
       .launcher = {"unshare", "--mount", "sh", "-c",
                    R"(mount --bind "$0" /etc/nsswitch.conf && exec "$@")",
                    temp_.Write("nsswitch.conf", "passwd: files slow\ngroup: files slow\n")}});
  GatedWorkload target(kPlainUser, "lseek_loop", {"1000"});
  Process stream =
      StartCtl(kPlainUser, {"trace", "-e", kLseek, "--format", "json", "-p", target.pid_text()});
  ASSERT_TRUE(stream.WaitForOut("header"));

  Fd lock = Open(lock_path).value();
  ASSERT_EQ(flock(lock.get(), LOCK_EX), 0);
  Process stranger = StartCtl(User{61234}, {"stat", "--", "true"});
  ASSERT_TRUE(daemon().process().WaitForErr("asked the directory"));
  target.CloseInput();
  EXPECT_EQ(Offsets(stream.Wait().out), Range(0, 1000));
  EXPECT_EQ(Ctl(kRoot, {"stat", "--", "true"}).status, 0);
  EXPECT_EQ(Ctl(kPlainUser, {"stat", "--", "true"}).status, 0);
  EXPECT_TRUE(stranger.Running());
  lock.Reset();
  EXPECT_EQ(stranger.Wait().status, 0);
}

// A session that waits for its stopped helper: with --each inside a drain, to name a caller, and
// with --stack on its stack worker.
class StuckSession {
 public:
  StuckSession(const TempDir& folder, const User& user, const std::string& socket, pid_t daemon,
               const std::string& option = "--each")
      : program_(folder.Copy(Workload("split_spin"), fmt::format("spin{}{}", user.uid, option))),
        target_({program_, "1"}, {.user = user, .env = {"WORKLOAD_GATE=1"}, .interactive = true}) {
    EXPECT_TRUE(target_.WaitForOut("ready"));
    client_.emplace(
        Args{Binary("tracerctl"), "--socket", socket, "latency", program_ + ":spin_heavy", option,
             "--format", "json", "-p", fmt::format("{},{}", target_.pid(), lasting_.pid())},
        ProcessOptions{.user = user});
    EXPECT_TRUE(client_->WaitForOut("header"));
    helpers_ = HelpersOf(daemon);
    for (const pid_t helper : helpers_) kill(helper, SIGSTOP);
    target_.CloseInput();
  }

  // It shows that the session had a call to name.
  void ResumeAndExpectTheCall() {
    EXPECT_THAT(client_->out(), testing::Not(HasSubstr("\"call\"")));
    for (const pid_t helper : helpers_) kill(helper, SIGCONT);
    EXPECT_TRUE(client_->WaitForOut("\"call\""));
    EXPECT_EQ(client_->Stop().status, 0);
  }

 private:
  const std::string program_;
  Process target_;
  // Keeps the session going, since the last drain of one is not timed.
  const GatedWorkload lasting_{kPlainUser, "lseek_loop", {}};
  std::optional<Process> client_;
  std::vector<pid_t> helpers_;
};

TEST_F(HostStalls, OnlyAStuckSessionOfScopeHostStarvesTheWatchdog) {
  constexpr uint64_t kWatchdogNs = 300 * kMillisecond;
  sockaddr_un address{AF_UNIX};
  temp_.Path("notify").copy(address.sun_path, sizeof(address.sun_path) - 1);
  const Fd notify(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  ASSERT_EQ(bind(notify.get(), reinterpret_cast<sockaddr*>(&address), sizeof(address)), 0);
  StartDaemon({.env = {"NOTIFY_SOCKET=" + temp_.Path("notify"),
                       fmt::format("WATCHDOG_USEC={}", kWatchdogNs / kMicrosecond)}});
  int feeds = 0;
  uint64_t last_feed_ns = NowNs();
  const auto listen = [&] {
    char text[64];
    for (ssize_t size = 0; (size = recv(notify.get(), text, sizeof(text), 0)) > 0;) {
      if (std::string_view(text, size) != "WATCHDOG=1") continue;
      ++feeds;
      last_feed_ns = NowNs();
    }
    return feeds;
  };
  const auto is_fed = [&] {
    const int before = listen();
    return WaitUntil([&] { return listen() >= before + 10; });
  };

  StuckSession plain(temp_, kPlainUser, daemon().socket(), daemon().pid());
  EXPECT_TRUE(is_fed());
  plain.ResumeAndExpectTheCall();
  ASSERT_TRUE(WaitUntil([&] { return listen(), HelpersOf(daemon().pid()).empty(); }));

  StuckSession unwinding(temp_, kRoot, daemon().socket(), daemon().pid(), "--stack");
  EXPECT_TRUE(is_fed());
  unwinding.ResumeAndExpectTheCall();
  ASSERT_TRUE(WaitUntil([&] { return listen(), HelpersOf(daemon().pid()).empty(); }));

  StuckSession root(temp_, kRoot, daemon().socket(), daemon().pid());
  EXPECT_TRUE(WaitUntil([&] { return listen(), NowNs() - last_feed_ns > 3 * kWatchdogNs; }));
  root.ResumeAndExpectTheCall();
  EXPECT_TRUE(is_fed());
}

TEST_F(HostStalls, AHelperThatFailsIsNotReportedAsABrokenConnection) {
  const std::string program = temp_.Copy(Binary("tracerd"), "tracerd");
  temp_.Copy("/bin/false", "tracerd-symbols");
  StartDaemon({.launcher = {"sh", "-c", R"(shift && exec "$0" "$@")", program}});
  const Outcome outcome =
      Ctl(kPlainUser, {"latency", Workload("split_spin") + ":main", "--", "true"});
  EXPECT_THAT(outcome.err, HasSubstr("the symbol helper failed")) << outcome;
}

TEST_F(SystemdStalls, TheWatchdogRestartsAStuckDaemonAndNothingIsLeft) {
  const std::string socket = temp_.Path("tracerd.sock");
  // The packaged unit's way of restarting, with a watchdog that is quicker than the helper's limit.
  ASSERT_EQ(WriteFile("/run/systemd/system/stuck.service",
                      fmt::format("[Unit]\nDefaultDependencies=no\n[Service]\nType=notify\n"
                                  "ExecStart={0} --socket {1}\nExecStopPost={0} --cleanup\n"
                                  "Restart=always\nKillMode=mixed\nWatchdogSec=6s\nLimitCORE=0\n",
                                  Binary("tracerd"), socket)),
            OkStatus());
  const auto systemctl = [](const Args& args) {
    const Outcome outcome = RunProgram(Args{"systemctl"} + args + Args{"stuck.service"});
    EXPECT_EQ(outcome.status, 0) << outcome;
    return outcome.out;
  };
  systemctl({"start"});
  const pid_t pid = std::stoi(systemctl({"show", "--value", "-p", "MainPID"}));
  const StuckSession stuck(temp_, kRoot, socket, pid);
  EXPECT_THAT(TracefsObjectsOf(pid), testing::Not(IsEmpty()));
  EXPECT_TRUE(WaitUntil([&] { return TracefsObjectsOf(pid).empty(); }));
  EXPECT_TRUE(
      WaitUntil([&] { return systemctl({"show", "--value", "-p", "SubState"}) == "running\n"; }));
  EXPECT_EQ(systemctl({"show", "--value", "-p", "NRestarts"}), "1\n");
  EXPECT_THAT(RunProgram({"journalctl", "-u", "stuck.service"}).out, HasSubstr("Watchdog timeout"));
  EXPECT_EQ(Tracerctl(kRoot, {"--socket", socket, "stat", "--", "true"}).status, 0);
  systemctl({"stop"});
}

// It has no short form, since the two minutes are fixed. `scripts/stress stalls` runs it.
TEST_F(HostStalls, DISABLED_ARemotePeerThatStopsAnsweringIsDroppedAndALocalOneIsNot) {
  const Authority authority;
  for (const char* name : {"127.0.0.1", "admin"}) authority.Sign(name);
  StartDaemon({.config = "[remote]\nlisten = '127.0.0.1:0'\n" + authority.ServerKeys() +
                         "identities = [{name = 'admin', scope = 'host'}]\n"});
  GatedWorkload target(kRoot, "lseek_loop", {"10"});
  const Args trace = {"trace", "-e", kLseek, "--format", "json", "-p", target.pid_text()};
  const Args remotely = Args{Binary("tracerctl"), "--host", AddressOf(daemon(), "TLS"), "--tls-ca",
                             authority.Path("ca.pem")} +
                        authority.ClientOptions("admin") + trace;
  Process local = StartCtl(kRoot, trace);
  ASSERT_TRUE(local.WaitForOut("header"));
  Process silent(remotely);
  Process idle(remotely);
  ASSERT_TRUE(silent.WaitForOut("header") && idle.WaitForOut("header"));
  for (Process* client : {&local, &silent}) client->Signal(SIGSTOP);
  const uint64_t start_ns = NowNs();
  EXPECT_TRUE(
      WaitUntil([&] { return SessionThreads(daemon().pid()) < 3; }, std::chrono::minutes(4)));
  fmt::print("dropped after {}\n", FormatDuration(NowNs() - start_ns));
  for (Process* client : {&local, &silent}) client->Signal(SIGCONT);
  EXPECT_THAT(silent.Wait().err, HasSubstr("the connection was cut"));
  target.CloseInput();
  for (Process* client : {&local, &idle}) EXPECT_EQ(Offsets(client->Wait().out), Range(0, 10));
}

}  // namespace
}  // namespace tracerd::rig
