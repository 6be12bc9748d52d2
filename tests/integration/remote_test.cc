#include "tests/support/remote.h"

#include <sys/stat.h>

#include <deque>
#include <filesystem>

namespace tracerd::rig {
namespace {

using ::testing::HasSubstr;

class RemoteTest : public testing::Test {
 protected:
  RemoteTest() {
    for (const char* name : {"127.0.0.1", "admin"}) authority_.Sign(name);
  }

  Daemon& AddDaemon(const std::string& more = "") {
    Daemon& daemon = daemons_.emplace_back(DaemonOptions{
        .config = fmt::format("state_directory = '{}'\n[remote]\nlisten = "
                              "'127.0.0.1:0'\n{}identities = [{{name = 'admin', scope = 'host'}}, "
                              "{{name = 'dashboard', scope = 'metrics'}}, {{name = 'dev-*', scope "
                              "= 'own', user = '65534'}}]\n{}",
                              temp_.path(), authority_.ServerKeys(), more)});
    hosts_ += (hosts_.empty() ? "" : ",") + AddressOf(daemon, "TLS");
    return daemon;
  }
  Args Command(const Args& identity, const Args& args) const {
    return Args{Binary("tracerctl"), "--host", hosts_, "--tls-ca", authority_.Path("ca.pem")} +
           identity + args;
  }
  Args As(const std::string& name, const Args& args) const {
    return Command(authority_.ClientOptions(name), args);
  }

  TempDir temp_;
  Authority authority_;
  std::deque<Daemon> daemons_;
  std::string hosts_;
};
using HostRemote = RemoteTest;
using GuestRemote = RemoteTest;

TEST_F(HostRemote, EachWrongCertificateIsRefusedWithItsReason) {
  const Daemon& daemon = AddDaemon();
  const Authority other;
  other.Sign("admin");
  authority_.Sign("dev-expired", -1);
  for (const char* name : {"stranger", "dashboard", "dev-1"}) authority_.Sign(name);
  const GatedWorkload target(kRoot, "lseek_loop", {});
  const Args trace = {"trace", "-e", kLseek, "-p", target.pid_text()};
  const std::pair<Args, std::string> cases[] = {
      {{}, "needs a client certificate"},
      {other.ClientOptions("admin"),
       "is not a client certificate from the authority that it trusts"},
      {authority_.ClientOptions("dev-expired"), "has expired"},
      {authority_.ClientOptions("stranger"), "stranger has no scope on this host"},
      {authority_.ClientOptions("dashboard"), "needs scope own, and you have scope metrics"},
      {authority_.ClientOptions("dev-1"), "belongs to another user"},
      {authority_.ClientOptions("admin") + Args{"--tls-ca", other.Path("ca.pem")},
       "the daemon's certificate is not trusted"}};
  for (const auto& [identity, message] : cases) {
    const Outcome outcome = RunProgram(Command(identity, trace));
    EXPECT_NE(outcome.status, 0);
    EXPECT_THAT(outcome.err, HasSubstr(message));
  }
  EXPECT_THAT(daemon.log(), HasSubstr("audit: user=dev-1 uid=65534 scope=own from=ipv"));
  EXPECT_THAT(RunProgram(As("dashboard", {"metrics"})).out, HasSubstr("tracerd_build_info"));

  // tracerctl will not even try without a certificate, so another client has to.
  const Args curl = {"curl",
                     "-sS",
                     "--noproxy",
                     "*",
                     "--http2",
                     "--cacert",
                     authority_.Path("ca.pem"),
                     "https://" + hosts_};
  EXPECT_NE(RunProgram(curl).status, 0);
  EXPECT_TRUE(daemons_[0].process().WaitForErr("peer did not return a certificate"));
}

TEST_F(HostRemote, TracesAndFreesTheSessionOfACutConnection) {
  const Daemon& daemon = AddDaemon();
  GatedWorkload target(kRoot, "lseek_loop", {"1000"});
  const Args trace = As("admin", Args{"trace", "-e", kLseek, "-p", target.pid_text()} + kJson);
  Process cut(trace);
  Process whole(trace);
  ASSERT_TRUE(cut.WaitForOut("header") && whole.WaitForOut("header"));
  cut.Stop(SIGKILL);
  EXPECT_TRUE(WaitForSessions(daemon, 1));
  target.CloseInput();
  EXPECT_EQ(Offsets(whole.Wait().out), Range(0, 1000));
  EXPECT_THAT(RunProgram(As("admin", {"stat", "--", "true"})).err,
              HasSubstr("--host cannot run a command"));
}

TEST_F(HostRemote, ANewAuthorityTakesEffectWithoutARestart) {
  AddDaemon();
  const Authority next;
  next.Sign("admin");
  const Args command = Command(next.ClientOptions("admin"), {"session", "list"});
  EXPECT_NE(RunProgram(command).status, 0);
  std::filesystem::rename(
      temp_.Write("both.pem", Contents(authority_.Path("ca.pem")) + Contents(next.Path("ca.pem"))),
      authority_.Path("ca.pem"));
  EXPECT_TRUE(WaitUntil([&] { return RunProgram(command).status == 0; }));
}

TEST_F(HostRemote, ADeadHostAndASlowOneAreReportedAndTheOthersFinish) {
  GatedWorkload target(kRoot, "lseek_loop", {"5"});
  for (int i = 0; i < 4; ++i) {
    AddDaemon(fmt::format(
        "[[sessions]]\nname = 'seeks'\ntarget.pids = {}\nsources.events.select.name = '{}'\n",
        target.pid(), kLseek));
    ASSERT_TRUE(WaitForSessions(daemons_.back(), 1));
  }
  target.CloseInput();
  for (const Daemon& daemon : daemons_)
    ASSERT_TRUE(WaitUntil([&] { return Sessions(daemon).at(0)["state"] == "ended"; }));
  const std::string dead = AddressOf(daemons_[2], "TLS");
  const std::string slow = AddressOf(daemons_[3], "TLS");
  daemons_[2].Stop();
  daemons_[3].process().Signal(SIGSTOP);
  const Outcome outcome =
      RunProgram(As("admin", Args{"session", "attach", "seeks", "--timeout", "6s"} + kJson));
  daemons_[3].process().Signal(SIGCONT);

  EXPECT_EQ(outcome.status, 3) << outcome;
  EXPECT_THAT(outcome.err, HasSubstr(dead + ": cannot connect"));
  EXPECT_THAT(outcome.err, HasSubstr(slow + ": no answer for 6"));
  std::map<std::string, int> events;
  for (const Json& event : RowsOfType(outcome.out, "event")) ++events[event["host"]];
  EXPECT_EQ(events, (std::map<std::string, int>{{AddressOf(daemons_[0], "TLS"), 5},
                                                {AddressOf(daemons_[1], "TLS"), 5}}));
}

TEST_F(HostRemote, HistogramsMergeAndCountersAreLabelledByHost) {
  const std::string program = temp_.Copy(Workload("lseek_loop"), "seeker");
  std::deque<Process> targets;
  for (const char* calls : {"30", "12"}) {
    Process& target = targets.emplace_back(
        Args{program, calls}, ProcessOptions{.env = {"WORKLOAD_GATE=1"}, .interactive = true});
    ASSERT_TRUE(target.WaitForOut("ready"));
    const Daemon& daemon =
        AddDaemon(fmt::format("[[sessions]]\nname = 'app'\ntarget.pids = {}\nsources = "
                              "[{{latency.functions = 'libc:lseek'}}, {{counters.events = '{}'}}]",
                              target.pid(), kLseek));
    ASSERT_TRUE(WaitForSessions(daemon, 1));
    target.CloseInput();
    ASSERT_TRUE(WaitUntil([&] { return Sessions(daemon).at(0)["state"] == "ended"; }));
  }
  const auto values = [&](const Args& more, const char* type, const char* key) {
    const Outcome outcome =
        RunProgram(As("admin", Args{"session", "attach", "app"} + kJson + more));
    EXPECT_EQ(outcome.status, 0) << outcome;
    std::map<std::string, int> by_host;
    for (const Json& row : RowsOfType(outcome.out, type)) {
      by_host[row.value("host", "")] += row[key].get<int>();
    }
    return by_host;
  };
  const std::map<std::string, int> apart = {{AddressOf(daemons_[0], "TLS"), 30},
                                            {AddressOf(daemons_[1], "TLS"), 12}};
  EXPECT_EQ(values({}, "latency", "count"), (std::map<std::string, int>{{"", 42}}));
  EXPECT_EQ(values({"--by", "host"}, "latency", "count"), apart);
  EXPECT_EQ(values({}, "counter", "value"), apart);
}

TEST_F(GuestRemote, ProfilesOfSeveralHostsMergeOrStayApart) {
  AddDaemon();
  AddDaemon();
  const Process busy({Workload("split_spin"), "1000000"});
  const std::string recording = temp_.Path("fleet.tracer");
  const Outcome live = RunProgram(As("admin", {"--timeout", "5m", "profile", "-a", "-F", "49",
                                               "--duration", "2s", "-o", recording}));
  ASSERT_EQ(live.status, 0) << live;
  const auto heavy_samples = [&](const Args& more) {
    std::vector<int> samples;
    for (const Json& row : ParseJsonLines(
             Tracerctl(kRoot, Args{"report", recording, "--view", "flat"} + kJson + more).out)) {
      if (row.value("function", "") == "spin_heavy") samples.push_back(row["self_samples"]);
    }
    return samples;
  };
  const std::vector<int> apart = heavy_samples({"--by", "host"});
  ASSERT_EQ(apart.size(), 2);
  EXPECT_THAT(heavy_samples({}), testing::ElementsAre(apart[0] + apart[1]));
}

using GuestContainer = DaemonTest;

TEST_F(GuestContainer, IsFoundByTheStartOfItsId) {
  ASSERT_EQ(WriteFile("/sys/fs/cgroup/cgroup.subtree_control", "+pids"), OkStatus());
  const std::string cgroup = "/sys/fs/cgroup/docker-4f2a" + std::string(60, 'c') + ".scope";
  ASSERT_EQ(mkdir(cgroup.c_str(), 0755), 0);
  GatedWorkload inside(kRoot, "lseek_loop", {"7"});
  GatedWorkload outside(kRoot, "lseek_loop", {"100"});
  ASSERT_EQ(WriteFile(cgroup + "/cgroup.procs", inside.pid_text()), OkStatus());
  Process client =
      StartCtl(TracerMember(), Args{"trace", "-e", kLseek, "--container", "4f2a"} + kJson);
  ASSERT_TRUE(client.WaitForOut("header"));
  for (Process* workload : {&outside, &inside}) {
    workload->CloseInput();
    workload->Wait();
  }
  EXPECT_TRUE(WaitUntil([&] { return rmdir(cgroup.c_str()) == 0; }));
  EXPECT_EQ(Offsets(client.Wait().out), Range(0, 7));
  EXPECT_THAT(Ctl(kRoot, {"stat", "--container", "4f2a"}).err, HasSubstr("no running container"));
}

}  // namespace
}  // namespace tracerd::rig
