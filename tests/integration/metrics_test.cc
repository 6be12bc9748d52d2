#include <sys/resource.h>

#include "lib/base/text.h"
#include "tests/support/cgroup_tree.h"
#include "tests/support/remote.h"

namespace tracerd::rig {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

Outcome Curl(const Args& args) { return RunProgram(Args{"curl", "-sS", "--noproxy", "*"} + args); }

std::string Standing(const std::string& name, const Process& target, const std::string& rest) {
  return fmt::format("[[sessions]]\nname = '{}'\ntarget.pids = {}\n{}\n", name, target.pid(), rest);
}

std::string ReplaceAll(std::string text, const std::string& from, const std::string& to) {
  for (size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size())
    text.replace(at, from.size(), to);
  return text;
}

size_t SeriesIn(const std::string& text, std::string_view prefix) {
  return std::ranges::count_if(Lines(text),
                               [&](std::string_view line) { return line.starts_with(prefix); });
}

class HostMetrics : public DaemonTest {
 protected:
  std::string Get(const std::string& path = "/metrics") {
    return Curl({AddressOf(daemon(), "HTTP") + path}).out;
  }
};

TEST_F(HostMetrics, CountsAreExactAndEndWithTheirSession) {
  GatedWorkload target(kRoot, "lseek_loop", {"1234"});
  const GatedWorkload lingering(kRoot, "lseek_loop", {});
  const std::string sources = fmt::format(
      "sources = [{{events.select.name = '{0}'}}, {{counters.events = ['{0}', '{0}']}}]", kLseek);
  StartDaemon({.config = kHttp + Standing("hidden", lingering, sources) +
                         ReplaceAll(Standing("seeks", target, "publish = true\n" + sources),
                                    "= " + target.pid_text(),
                                    fmt::format("= [{}, {}]", target.pid(), lingering.pid()))});
  ASSERT_TRUE(WaitForSessions(daemon(), 2));
  target.CloseInput();
  for (const char* metric : {"tracerd_events_total", "tracerd_counted_total"}) {
    const std::string line =
        fmt::format("{}{{session=\"seeks\",event=\"{}\"}} 1234\n", metric, kLseek);
    EXPECT_TRUE(WaitUntil([&] { return Get().find(line) != std::string::npos; })) << Get();
  }
  EXPECT_THAT(Get(), Not(HasSubstr("hidden")));
  EXPECT_THAT(Ctl(kRoot, {"metrics"}).out, HasSubstr("} 1234\n"));
  ASSERT_EQ(Ctl(kRoot, {"session", "stop", "seeks"}).status, 0);
  EXPECT_THAT(Get(), testing::AllOf(HasSubstr("tracerd_sessions{state=\"running\"} 1"),
                                    Not(HasSubstr("seeks"))));
}

TEST_F(HostMetrics, SessionsOnUniquelyNamedProcessesLeaveNoSeries) {
  StartDaemon({.config = kHttp});
  const auto own_series = [&] {
    const std::string text = Get();
    return SeriesIn(text, "tracerd_") - SeriesIn(text, "tracerd_bpf_");
  };
  const size_t before = own_series();
  for (int i = 0; i < 20; ++i) {
    ASSERT_EQ(
        Ctl(kPlainUser, {"stat", "--per-thread", "--", Workload("rename_loop"), std::to_string(i)})
            .status,
        0);
  }
  EXPECT_EQ(own_series(), before);
}

TEST_F(HostMetrics, ScopeMetricsWatchesOnlyWhatIsPublished) {
  const GatedWorkload target(kRoot, "lseek_loop", {});
  StartDaemon({.config = "access.metrics = '65534'\n" +
                         Standing("shown", target, "publish = true\nsources.counters = {}") +
                         Standing("hidden", target, "sources.counters = {}")});
  ASSERT_TRUE(WaitForSessions(daemon(), 2));
  EXPECT_EQ(Sessions(daemon(), kPlainUser).size(), 1);
  EXPECT_EQ(Ctl(kPlainUser, {"session", "attach", "shown", "--until-now"}).status, 0);
  EXPECT_EQ(Ctl(kPlainUser, {"session", "attach", "hidden", "--until-now"}).status, 1);
  EXPECT_EQ(Ctl(kPlainUser, {"session", "stop", "shown"}).status, 1);
  Process watch = StartCtl(kPlainUser, {"metrics", "--watch", "-I", "1s"});
  EXPECT_TRUE(WaitUntil([&] { return SeriesIn(watch.out(), "tracerd_build_info") >= 2; }));
}

TEST_F(HostMetrics, BadRequestsGetAnErrorAndTlsCanRequireACertificate) {
  const Authority authority;
  for (const char* name : {"127.0.0.1", "scraper"}) authority.Sign(name);
  StartDaemon({.config = kHttp + authority.ServerKeys()});
  const std::string url = "https://" + AddressOf(daemon(), "HTTP");
  const Args trusting = {"--cacert", authority.Path("ca.pem"), "-i"};
  const Args known = trusting + Args{"--cert", authority.Path("scraper.pem"), "--key",
                                     authority.Path("scraper.key")};
  EXPECT_EQ(Curl(trusting + Args{url + "/metrics"}).out, "");
  EXPECT_THAT(Curl(known + Args{url + "/metrics"}).out, HasSubstr("tracerd_build_info"));
  EXPECT_THAT(Curl(known + Args{url + "/other"}).out, HasSubstr("404"));
  EXPECT_THAT(Curl(known + Args{url + "/debug/pprof/profile?seconds=1"}).out,
              HasSubstr("set publish_profile"));
  EXPECT_THAT(Curl(known + Args{url + "/debug/pprof/profile?seconds=-1"}).out, HasSubstr("400"));
  EXPECT_THAT(Curl(known + Args{"-H", "A: " + std::string(20000, 'a'), url + "/metrics"}).out,
              Not(HasSubstr("200 OK")));
}

TEST_F(HostMetrics, AKeyThatGainsAPassphraseIsLoggedAndNotAskedFor) {
  const Authority authority;
  authority.Sign("127.0.0.1");
  const std::string key = authority.Path("127.0.0.1.key");
  StartDaemon({.config = fmt::format("{}cert = '{}'\nkey = '{}'\n", kHttp,
                                     authority.Path("127.0.0.1.pem"), key)});
  const Args scrape = {"--cacert", authority.Path("ca.pem"),
                       "https://" + AddressOf(daemon(), "HTTP") + "/metrics"};
  const std::string plain = Contents(key);
  const Outcome locked =
      RunProgram({"openssl", "pkey", "-in", key, "-aes128", "-passout", "pass:word"});
  ASSERT_EQ(WriteFile(key, locked.out), OkStatus());
  EXPECT_NE(Curl(scrape).status, 0);
  EXPECT_TRUE(daemon().process().WaitForErr("key or ca is no longer usable"));
  EXPECT_THAT(daemon().log(), Not(HasSubstr("pass phrase")));
  ASSERT_EQ(WriteFile(key, plain), OkStatus());
  EXPECT_THAT(Curl(scrape).out, HasSubstr("tracerd_build_info"));
}

TEST_F(HostMetrics, AScrapeWaitsWhileTheDaemonIsOutOfFds) {
  StartDaemon({.config = kHttp});
  const std::string url = AddressOf(daemon(), "HTTP") + "/metrics";
  // The limit must not fall while gRPC is starting.
  ASSERT_EQ(Ctl(kRoot, {"session", "list"}).status, 0);
  rlimit usual{};
  ASSERT_EQ(prlimit(daemon().pid(), RLIMIT_NOFILE, nullptr, &usual), 0);
  const rlimit none{3, usual.rlim_max};
  ASSERT_EQ(prlimit(daemon().pid(), RLIMIT_NOFILE, &none, nullptr), 0);
  Process scrape({"curl", "-sS", "--noproxy", "*", url});
  EXPECT_TRUE(daemon().process().WaitForErr("cannot accept: Too many open files"));
  ASSERT_EQ(prlimit(daemon().pid(), RLIMIT_NOFILE, &usual, nullptr), 0);
  EXPECT_THAT(scrape.Wait().out, HasSubstr("tracerd_build_info"));
}

TEST_F(HostMetrics, ProfilesLeaveRoomForScrapesAndNeedARunningSession) {
  GatedWorkload target(kRoot, "lseek_loop", {"1"});
  StartDaemon(
      {.config = kHttp + Standing("cpu", target, "publish_profile = true\nsources.samples = {}")});
  ASSERT_TRUE(WaitForSessions(daemon(), 1));
  const std::string path = "/debug/pprof/profile?seconds=300";
  {
    std::deque<Process> pulls;
    for (int i = 0; i < 29; ++i) {
      pulls.emplace_back(Args{"curl", "-sS", "--noproxy", "*", AddressOf(daemon(), "HTTP") + path});
    }
    EXPECT_TRUE(WaitUntil([&] {
      return std::ranges::count(pulls, "at most 28 profiles are taken at a time\n",
                                &Process::out) == 1;
    }));
    EXPECT_THAT(Get(), HasSubstr("tracerd_build_info"));
  }
  target.CloseInput();
  ASSERT_TRUE(WaitUntil([&] { return Sessions(daemon()).at(0)["state"] == "ended"; }));
  EXPECT_TRUE(WaitUntil([&] { return Get(path).ends_with("its state is ended\n"); }));
}

TEST_F(HostMetrics, PprofPullsAPublishedProfile) {
  const Process target({Workload("split_spin"), "1000000"});
  StartDaemon(
      {.config = kHttp + Standing("cpu", target, "publish_profile = true\nsources.samples = {}")});
  ASSERT_TRUE(WaitForSessions(daemon(), 1));
  const std::string url =
      "http://" + AddressOf(daemon(), "HTTP") + "/debug/pprof/profile?seconds=2";
  Outcome pprof;
  EXPECT_TRUE(WaitUntil([&] {
    pprof = RunProgram({"go", "tool", "pprof", "-top", "-symbolize=none", url},
                       {.env = {"HOME=" + temp_.path()}});
    return pprof.out.find("spin_heavy") != std::string::npos;
  })) << pprof;
}

TEST_F(HostMetrics, PrometheusScrapesThreeDaemonsAndEveryDashboardQueryHasData) {
  const CgroupTree tree;
  const std::string unit = tree.Make("app.service");
  const Process target({Workload("lseek_loop"), "1000000000", "200"});
  ASSERT_EQ(WriteFile(unit + "/cgroup.procs", target.pid_text()), OkStatus());
  ASSERT_TRUE(WaitUntil([&] {
    return Contents(fmt::format("/proc/{}/maps", target.pid())).find("libc.so") !=
           std::string::npos;
  }));
  const std::string workloads = fmt::format(
      "\n[[sessions]]\nname = 'workloads'\npublish = true\nby = ['unit', 'container', 'pod']\n"
      "target.cgroup = '{}'\nsources.usage.interval = '200ms'\n",
      unit);
  std::deque<Daemon> daemons;
  Args addresses;
  for (int i = 0; i < 3; ++i) {
    daemons.emplace_back(DaemonOptions{
        .config =
            kHttp +
            Standing(
                "app", target,
                fmt::format("publish = true\nsources = [{{counters = {{}}}}, {{events.select.name "
                            "= '{}'}}, {{latency.functions = 'libc:lseek'}}]",
                            kLseek)) +
            workloads});
    addresses.push_back(AddressOf(daemons.back(), "HTTP"));
  }
  const std::string shipped = Contents(SourcePath("monitoring/prometheus.yml"));
  temp_.Write("alerts.yml", Contents(SourcePath("monitoring/alerts.yml")));
  const std::string config =
      temp_.Write("prometheus.yml", ReplaceAll(ReplaceAll(shipped, "15s", "1s"), "127.0.0.1:9471",
                                               fmt::format("{}", fmt::join(addresses, "\", \""))));
  EXPECT_THAT(RunProgram({"promtool", "check", "config", config}).out,
              HasSubstr("SUCCESS: 10 rules found"));

  Process prometheus({"prometheus", "--config.file=" + config,
                      "--storage.tsdb.path=" + temp_.Path("data"),
                      "--web.listen-address=127.0.0.1:0"});
  const std::string phrase = "\"Listening on\" address=";
  ASSERT_TRUE(prometheus.WaitForErr(phrase));
  const std::string log = prometheus.err();
  const std::string server(
      Words(std::string_view(log).substr(log.find(phrase) + phrase.size()))[0]);
  const auto results = [&](const std::string& query) {
    const Json reply = Json::parse(
        Curl({server + "/api/v1/query", "--data-urlencode", "query=" + query}).out, nullptr, false);
    const bool has_data = reply.contains("data") && reply.dump().find("NaN") == std::string::npos;
    return has_data ? reply["data"]["result"].size() : 0;
  };
  ASSERT_TRUE(WaitUntil([&] { return results("tracerd_latency_seconds_count > 0") == 3; }))
      << daemons[0].log();
  EXPECT_TRUE(
      WaitUntil([&] { return results("tracerd_cpu_seconds_total{unit='app.service'} > 0") == 3; }));
  const Json dashboard = Json::parse(Contents(SourcePath("monitoring/dashboard.json")));
  ASSERT_FALSE(dashboard["panels"].empty());
  for (const Json& panel : dashboard["panels"]) {
    for (const Json& query : panel["targets"]) {
      const std::string expression =
          ReplaceAll(ReplaceAll(query["expr"], "$instance", ".*"), "$__rate_interval", "1m");
      ASSERT_TRUE(WaitUntil([&] { return results(expression) > 0; })) << expression;
    }
  }
  const Outcome checked = RunProgram({"promtool", "check", "metrics"},
                                     {.input = Curl({addresses[0] + "/metrics"}).out});
  EXPECT_EQ(checked.status, 0) << checked;
}

TEST_F(HostMetrics, TopShowsFunctionsCountersAndSessions) {
  const Process target({Workload("split_spin"), "1000000"}, {.user = kPlainUser});
  Process top = StartCtl(kPlainUser, {"top", "-I", "300ms", "-p", target.pid_text()});
  for (const char* text : {"spin_heavy", "CPUs used", "page-faults/s", "running"})
    EXPECT_TRUE(top.WaitForOut(text));
  EXPECT_EQ(top.Stop().status, 0);
}

}  // namespace
}  // namespace tracerd::rig
