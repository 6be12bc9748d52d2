// Who gets what from the HTTP listener. scope_test.cc has the table of paths and scopes.
#include <sys/stat.h>

#include "tests/support/remote.h"

namespace tracerd::rig {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

constexpr char kTrusted[] = "tracerd_scrape_restricted 0";
constexpr char kRestricted[] = "tracerd_scrape_restricted 1";
constexpr char kKernelAddress[] = "ffff[0-9a-f]{12}";

class HostHttp : public DaemonTest {
 protected:
  // With the response's headers.
  std::string Scrape(const User& user, const Args& options = {}) {
    const std::string url = scheme_ + AddressOf(daemon(), "HTTP") + "/metrics";
    return RunProgram(user, Args{"curl", "-si", "--noproxy", "*", url} + options).out;
  }

  std::string scheme_ = "http://";
};

TEST_F(HostHttp, APlainUserGetsNoNameOfATaskOrAProgram) {
  const std::string program = temp_.Copy(Workload("steady_calls"), "payroll");
  Process target({program}, {.interactive = true});
  ASSERT_TRUE(target.WaitForOut("ready"));
  StartDaemon({.config = fmt::format(
                   "{0}[[sessions]]\nname = 's'\npublish = true\ntarget.pids = {1}\nsources = ["
                   "{{counters.events = 'task-clock'}}, {{events.select.name = 'uprobe:{2}:step'}},"
                   "{{latency = {{functions = '{2}:step', by = 'comm'}}}}]",
                   kHttp, target.pid(), program)});
  ASSERT_TRUE(WaitForSessions(daemon(), 1)) << daemon().log();
  const auto complete = AllOf(HasSubstr("comm=\"payroll\""), HasSubstr("uprobe:" + program),
                              HasSubstr("event=\"task-clock\""));
  ASSERT_TRUE(WaitUntil([&] { return testing::Value(Scrape(kRoot), complete); })) << Scrape(kRoot);
  EXPECT_THAT(Scrape(kPlainUser), AllOf(HasSubstr("event=\"task-clock\""), HasSubstr(kRestricted),
                                        Not(HasSubstr("payroll")), Not(HasSubstr("tracerd_bpf"))));
}

TEST_F(HostHttp, NeitherAProfileNorScopeMetricsGetsAKernelAddress) {
  const Process target({Workload("syscall_spin"), "1000000"});
  StartDaemon({.config = fmt::format("access.metrics = '65534'\n{}[[sessions]]\nname = 's'\n"
                                     "publish = true\npublish_profile = true\ntarget.pids = {}\n"
                                     "sources.samples.frequency = 99",
                                     kHttp, target.pid())});
  ASSERT_TRUE(WaitForSessions(daemon(), 1));
  const std::string url =
      "http://" + AddressOf(daemon(), "HTTP") + "/debug/pprof/profile?seconds=1";
  std::string raw;
  ASSERT_TRUE(WaitUntil([&] {
    raw = RunProgram({"go", "tool", "pprof", "-raw", "-symbolize=none", url},
                     {.env = {"HOME=" + temp_.path()}})
              .out;
    return raw.find("vfs_read") != std::string::npos;
  })) << raw;
  EXPECT_THAT(raw, Not(ContainsRegex(kKernelAddress)));

  const Args watch = {"session", "attach", "s", "--until-now", "--format", "json"};
  EXPECT_THAT(Ctl(kRoot, watch).out, ContainsRegex(kKernelAddress));
  EXPECT_THAT(Ctl(kPlainUser, watch).out,
              AllOf(HasSubstr("vfs_read"), Not(ContainsRegex(kKernelAddress))));
}

TEST_F(HostHttp, ATokenGivesScopeMetricsAndCanBeReplaced) {
  const std::string file = temp_.Write("token", "first\n", 0600);
  StartDaemon({.config = fmt::format("{}token_file = '{}'\n", kHttp, file)});
  const auto with = [&](const std::string& token) {
    return Scrape(kPlainUser, {"--oauth2-bearer", token});
  };
  EXPECT_THAT(Scrape(kPlainUser), HasSubstr(kRestricted));
  EXPECT_THAT(with("first"), HasSubstr(kTrusted));
  ASSERT_EQ(WriteFile(file, "second"), OkStatus());
  EXPECT_THAT(with("first"), HasSubstr("401 Unauthorized"));
  EXPECT_THAT(with("second"), HasSubstr(kTrusted));
  ASSERT_EQ(chmod(file.c_str(), 0644), 0);
  EXPECT_THAT(with("second"), HasSubstr("503"));
  EXPECT_THAT(
      RunProgram({Binary("tracerd"), "--check-config", "--config", daemon().config_path()}).err,
      HasSubstr("http.token_file"));
}

TEST_F(HostHttp, ACertificateHasTheScopeOfItsName) {
  const Authority authority;
  const Authority stranger;
  for (const char* name : {"127.0.0.1", "fleet", "nobody", "ada"}) authority.Sign(name);
  authority.Sign("fleet-expired", -1);
  stranger.Sign("fleet");
  // Without scope host, root's uid counts for nothing.
  StartDaemon({.config = "access = {host = [], metrics = 'nobody'}\n"
                         "remote.identities = [{name = 'fleet*', scope = 'metrics'}]\n" +
                         (kHttp + authority.ServerKeys())});
  scheme_ = "https://";
  const std::string trusted = temp_.Copy(authority.Path("ca.pem"), "ca.pem");
  const auto as = [&](const Authority& signer, const std::string& name) {
    return Scrape(kRoot, {"--cacert", trusted, "--cert", signer.Path(name + ".pem"), "--key",
                          signer.Path(name + ".key")});
  };
  EXPECT_THAT(as(authority, "fleet"), HasSubstr(kTrusted));
  EXPECT_THAT(as(authority, "nobody"), HasSubstr(kTrusted));
  EXPECT_THAT(as(authority, "ada"), HasSubstr(kRestricted));
  EXPECT_EQ(as(authority, "fleet-expired"), "");
  EXPECT_EQ(as(stranger, "fleet"), "");

  ASSERT_EQ(WriteFile(authority.Path("ca.pem"), Contents(stranger.Path("ca.pem"))), OkStatus());
  EXPECT_THAT(as(stranger, "fleet"), HasSubstr(kTrusted));
  EXPECT_EQ(as(authority, "fleet"), "");
}

TEST_F(HostHttp, OnlyADaemonThatServesItLoadsItsLibraries) {
  const auto libraries = [](const Daemon& daemon) {
    return Contents(fmt::format("/proc/{}/maps", daemon.pid()));
  };
  EXPECT_THAT(libraries(Daemon()), Not(ContainsRegex("libmicrohttpd|libgnutls")));
  StartDaemon({.config = kHttp});
  ASSERT_THAT(Scrape(kRoot), HasSubstr(kTrusted));
  EXPECT_THAT(libraries(daemon()), AllOf(HasSubstr("libmicrohttpd"), HasSubstr("libgnutls")));
}

TEST_F(HostHttp, AnotherNameForLoopbackIsRefused) {
  StartDaemon({.config = kHttp});
  EXPECT_THAT(Scrape(kRoot, {"-H", "Host: localhost:9471"}), HasSubstr(kTrusted));
  EXPECT_THAT(Scrape(kRoot, {"-H", "Host: page.invalid"}),
              AllOf(HasSubstr("403"), Not(HasSubstr("tracerd_"))));
}

TEST_F(HostHttp, ServesWithOverAThousandFdsAndKeepsNoThread) {
  StartDaemon(
      {.config = kHttp,
       .launcher = {
           "bash", "-c",
           R"(ulimit -n 4096; for n in {3..1100}; do eval "exec $n</dev/null"; done; exec "$@")",
           "-"}});
  ASSERT_GT(OpenFds(daemon().pid()), 1024);
  EXPECT_THAT(Scrape(kRoot), HasSubstr(kTrusted));
  EXPECT_TRUE(WaitUntil([&] { return ThreadsNamed(daemon().pid(), "http") == 0; }));
}

}  // namespace
}  // namespace tracerd::rig
