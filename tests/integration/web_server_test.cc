// The server of `tracerctl web`: its guards, and its answers for each kind of source.
#include <deque>

#include "lib/base/text.h"
#include "tests/support/profile_builder.h"
#include "tests/support/remote.h"
#include "tests/support/web_site.h"

namespace tracerd::rig {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::MatchesRegex;
using ::testing::Not;
using ::testing::UnorderedElementsAreArray;

Args Each(const Json& list, const std::string& key) {
  Args values;
  for (const Json& entry : list) values.push_back(entry.at(key));
  return values;
}

Args FunctionsIn(const Json& profile) {
  return Each(profile.value("functions", Json::array()), "name");
}

Args GroupsIn(const Json& timeline) {
  return Each(timeline.value("groups", Json::array()), "value");
}

uint64_t SamplesIn(const std::string& folded) {
  uint64_t samples = 0;
  for (const std::string_view line : Lines(folded)) {
    samples += ParseInteger<uint64_t>(line.substr(line.rfind(' ') + 1)).value_or(0);
  }
  return samples;
}

class HostWebServer : public DaemonTest {
 protected:
  void SetUp() override { SKIP_WITHOUT_PROGRAM("curl"); }

  static Args Web(const Args& args) { return Args{Binary("tracerctl"), "web"} + args; }

  const std::string shop_ = WriteShopRecording(temp_.Path("shop.tracer"));
};

TEST_F(HostWebServer, AnswersOnlyItsTokenItsHostAndItsOrigin) {
  const WebSite site(Web({shop_}));
  EXPECT_THAT(site.url(), MatchesRegex(R"(http://127\.0\.0\.1:[0-9]+/\?token=[0-9a-f]{32})"));
  const WebSite other(Web({shop_}));
  for (const std::string path : {"/", "/page.js", "/page.css", "/api/sources", "/api/timeline",
                                 "/api/profile", "/api/download"}) {
    SCOPED_TRACE(path);
    const std::string start =
        fmt::format("{}?source=file:{}&format=tracer&{}", path, shop_, kAllTime);
    const std::string good = start + "&token=" + site.token();
    EXPECT_EQ(site.Fetch(good).status, 200);
    EXPECT_EQ(site.Fetch(start).status, 401);
    EXPECT_EQ(site.Fetch(start + "&token=" + other.token()).status, 401);
    EXPECT_EQ(site.Fetch(good, {"-H", "Host: rebound.example"}).status, 403);
    EXPECT_EQ(site.Fetch(good, {"-H", "Origin: " + other.origin()}).status, 403);
  }
  const std::string page = "/?token=" + site.token();
  for (const std::string& wrong :
       {std::string("/?token="), page.substr(0, page.size() - 1), page + "0"}) {
    const WebSite::Reply reply = site.Fetch(wrong);
    EXPECT_EQ(reply.status, 401);
    EXPECT_THAT(reply.body, HasSubstr("open the whole address"));
  }
  for (const char* header : {"Host:", "Host: 127.0.0.1.rebound.example", "Origin: null"}) {
    EXPECT_EQ(site.Fetch(page, {"-H", header}).status, 403) << header;
  }
  EXPECT_EQ(site.Fetch(page, {"-X", "POST"}).status, 501);
  // As through `ssh -L`.
  EXPECT_EQ(
      site.Fetch(page, {"-H", "Host: localhost:9", "-H", "Origin: http://localhost:9"}).status,
      200);
  EXPECT_THAT(
      site.Fetch(page, {"-i"}).body,
      AllOf(HasSubstr("default-src 'none'; script-src 'self'"), HasSubstr("frame-ancestors 'none'"),
            HasSubstr("Referrer-Policy: no-referrer"), Not(HasSubstr("Set-Cookie"))));
}

TEST_F(HostWebServer, AnotherUserGetsNothingEvenWithTheToken) {
  const WebSite site(Web({shop_}), kPlainUser);
  const Args curl = {"curl", "-s", "--noproxy", "*", site.url()};
  EXPECT_THAT(RunProgram(curl, {.user = kPlainUser}).out, HasSubstr("<button"));
  EXPECT_THAT(RunProgram(curl, {.user = kOtherUser}).out, IsEmpty());
}

TEST_F(HostWebServer, ListensOnlyOnLoopback) {
  const WebSite site(Web({shop_, "--listen", "localhost:0"}));
  const std::string address = site.origin().substr(std::string_view("http://").size());
  const int port = std::stoi(address.substr(address.find(':') + 1));
  EXPECT_THAT(Contents("/proc/net/tcp"),
              HasSubstr(fmt::format(" 0100007F:{:04X} 00000000:0000 0A ", port)));
  for (const char* wide : {"0.0.0.0:0", "[::]:0", ":0", "192.0.2.1:0", "web.example:0"}) {
    const Outcome outcome = RunProgram(Web({shop_, "--listen", wide, "--duration", "1ms"}));
    EXPECT_EQ(outcome.status, 2) << outcome;
    EXPECT_THAT(outcome.err, HasSubstr("only a loopback address"));
  }
  EXPECT_THAT(RunProgram(Web({shop_, "--listen", "8080"})).err, HasSubstr("an address and a port"));
  EXPECT_THAT(RunProgram(Web({shop_, "--listen", address})).err, HasSubstr("already in use"));
}

TEST_F(HostWebServer, BadInputGetsItsReason) {
  const std::string counts = temp_.Path("counts.tracer");
  ASSERT_EQ(Ctl(kPlainUser, {"stat", "-o", counts, "--", "true"}).status, 0);
  const std::string secret = temp_.Copy(shop_, "secret.tracer", 0600);
  const std::pair<Args, std::string> starts[] = {
      {{temp_.Path("missing")}, "No such file"},
      {{temp_.Write("notes.txt", "some notes of mine")}, "notes.txt is not a tracerd recording"},
      {{temp_.Write("empty.tracer", "")}, "empty.tracer is cut short"},
      {{counts}, "holds no profile"},
      {{secret}, "Permission denied"},
      {{"--socket", temp_.Path("no.sock")}, "no daemon is listening"}};
  for (const auto& [args, reason] : starts) {
    const Outcome outcome = RunProgram(kPlainUser, Web(args + Args{"--duration", "1ms"}));
    EXPECT_EQ(outcome.status, 1) << outcome;
    EXPECT_EQ(outcome.out, "");
    EXPECT_THAT(outcome.err, HasSubstr(reason));
  }

  const std::string whole = Contents(shop_);
  const std::string cut = temp_.Write("cut.tracer", whole.substr(0, whole.size() / 2));
  const WebSite site(Web({cut}));
  const std::string source = "source=file:" + cut;
  EXPECT_THAT(site.Answer("timeline", {source})["notes"],
              ElementsAre(HasSubstr(cut + " is cut short")));
  for (const char* wrong : {"range=5-5", "range=soon", "range=1-99999999999999999", "last=0",
                            "only.colour=red", "format=docx"}) {
    EXPECT_EQ(site.Ask("download", {source, "format=html", kAllTime, wrong}).status, 400) << wrong;
  }
  // Only the files that were named are served.
  EXPECT_EQ(site.Ask("timeline", {"source=file:" + shop_}).status, 404);
  EXPECT_EQ(site.Ask("timeline", {"source=history"}).status, 404);
}

TEST_F(HostWebServer, ARangeHasWhatReportGivesForIt) {
  const WebSite site(Web({shop_}));
  const Args range = {"source=file:" + shop_, "range=" + ShopRange(45, 85)};
  const std::string expected =
      Tracerctl(kRoot, {"report", shop_, "--since", "45s", "--until", "85s", "--format", "folded"})
          .out;
  ASSERT_EQ(expected, "db;main;scan 1750\nshop;main;parse 500\nshop;main;render 3000\n");
  EXPECT_EQ(site.Ask("download", range + Args{"format=folded"}).body, expected);
  const std::string piece =
      temp_.Write("piece.tracer", site.Ask("download", range + Args{"format=tracer"}).body);
  EXPECT_EQ(Tracerctl(kRoot, {"report", piece, "--format", "folded"}).out, expected);
  EXPECT_EQ(site.Ask("download", range + Args{"format=folded", "only.process=renamed 20"}).body,
            "db;main;scan 1750\n");

  // The time before the recording, and its pause, are gaps and not idle.
  const Json timeline =
      site.Answer("timeline", {range[0], "range=" + ShopRange(-100, 100), "only.unit=db.service"});
  ASSERT_EQ(timeline["step"], 1'000'000);
  ASSERT_THAT(GroupsIn(timeline), ElementsAre("db.service"));
  for (int second = -100; second < 100; ++second) {
    const bool is_held = second >= 0 && (second < 80 || second >= 90);
    EXPECT_EQ(timeline["covered"][second + 100], is_held ? 1 : 0) << second;
    EXPECT_EQ(timeline["groups"][0]["values"][0][second + 100], is_held ? 0.5 : 0) << second;
  }
}

TEST_F(HostWebServer, ASampleInASliverOfAStepMakesNoSpike) {
  ProfileBuilder stream;
  const std::string path =
      WriteRecording({&stream.Samples(101, {"main"})}, temp_.Path("even.tracer"));
  const Json timeline = WebSite(Web({path})).Answer("timeline", {"source=file:" + path});
  EXPECT_THAT(timeline["groups"][0]["values"][0].get<std::vector<double>>(),
              testing::Each(testing::Le(1.15)));
}

TEST_F(HostWebServer, NamingFramesLaterKeepsTheLabels) {
  const Args later = {"--debug-dir", temp_.path()};
  const WebSite site(Web(Args{shop_} + later));
  EXPECT_EQ(site.Ask("download",
                     {"source=file:" + shop_, kAllTime, "only.unit=db.service", "format=folded"})
                .body,
            "db;main;scan 4500\n");
  EXPECT_THAT(
      Tracerctl(kRoot, Args{"report", shop_, "--by", "unit", "--format", "folded"} + later).out,
      HasSubstr("db.service;db;main;scan 4500\n"));
}

TEST_F(HostWebServer, APerfFileHasPerfsOwnCount) {
  SKIP_WITHOUT_PROGRAM("perf");
  const std::string path = temp_.Path("perf.data");
  // perf mounts tracefs if it finds none, and leaves it mounted.
  const auto perf = [&](const Args& args) {
    return OutputOf(Args{"unshare", "-m", "perf"} + args, {.env = {"HOME=" + temp_.path()}});
  };
  perf({"record", "-q", "-N", "-B", "-m", "8M", "--no-bpf-event", "-e", "cpu-clock:u", "-o", path,
        "--", Workload("split_spin"), "200"});
  const size_t samples = Lines(perf({"script", "-F", "event", "-i", path})).size();
  const WebSite site(Web({path}), kRoot);
  const Json timeline = site.Answer("timeline", {"source=file:" + path});
  EXPECT_THAT(GroupsIn(timeline), Contains("split_spin"));
  const Json& shown = timeline.at("range");
  const std::string folded =
      site.Ask("download", {"source=file:" + path, "format=folded",
                            fmt::format("range={}-{}", shown[0].dump(), shown[1].dump())})
          .body;
  EXPECT_EQ(SamplesIn(folded), samples);
  EXPECT_THAT(folded, HasSubstr("spin_heavy"));
}

TEST_F(HostWebServer, OnlyThePartOfAWaitThatIsInTheRangeCounts) {
  const std::string path = temp_.Path("why.tracer");
  ASSERT_EQ(Ctl(kPlainUser, {"why", "-o", path, "--", "sleep", "0.5"}).status, 0);
  const WebSite site(Web({path}));
  const Json timeline = site.Answer("timeline", {"source=file:" + path});
  EXPECT_EQ(timeline["event"], "wall");
  const Json whole = site.Answer("profile", {"source=file:" + path, kAllTime});
  EXPECT_GE(whole["totals"][0], 400'000'000);
  // Any 10 ms within the sleep will do, and a loaded machine may put it anywhere.
  for (uint64_t end_us = timeline["held"][1]; end_us > timeline["held"][0]; end_us -= 100'000) {
    const std::string range = fmt::format("range={}-{}", end_us - 10'000, end_us);
    if (site.Answer("profile", {"source=file:" + path, range})["totals"][0] == 10'000'000) return;
  }
  ADD_FAILURE() << "no range had exactly its own length of waiting";
}

TEST_F(HostWebServer, ShowsOnlyTheCallersOwnSessions) {
  StartDaemon({.config = fmt::format("state_directory = '{}'", temp_.Path("state"))});
  const Process target({Workload("named_spin"), "100000"}, {.user = kOtherUser});
  ASSERT_EQ(Ctl(kOtherUser, {"profile", "-p", target.pid_text(), "--detach", "theirs"}).status, 0);
  const WebSite theirs(daemon().CtlCommand({"web"}), kOtherUser);
  EXPECT_THAT(Each(theirs.Answer("sources")["sources"], "id"), ElementsAre("session:theirs"));
  EXPECT_TRUE(WaitUntil([&] {
    return std::ranges::count(
               FunctionsIn(theirs.Answer("profile", {"source=session:theirs", kAllTime})),
               "spin_alpha") != 0;
  }));

  const WebSite mine(daemon().CtlCommand({"web"}), kPlainUser);
  EXPECT_THAT(mine.Answer("sources")["sources"], IsEmpty());
  for (const char* name : {"timeline", "profile", "download"}) {
    const WebSite::Reply reply =
        mine.Ask(name, {"source=session:theirs", kAllTime, "format=tracer"});
    EXPECT_EQ(reply.status, 404);
    EXPECT_THAT(reply.body, HasSubstr("there is no session theirs"));
  }
}

TEST_F(HostWebServer, ARealPauseIsAGap) {
  const Process target({Workload("named_spin"), "100000"}, {.user = kPlainUser});
  const WebSite site(daemon().CtlCommand({"web"}));
  for (const Args& verb : {Args{"profile"}, {"profile", "--wall"}, {"why"}}) {
    SCOPED_TRACE(verb.back());
    ASSERT_EQ(Ctl(kPlainUser, verb + Args{"-p", target.pid_text(), "--detach", "job"}).status, 0);
    const auto newest_is = [&](int covered) {
      const Json timeline = site.Answer("timeline", {"source=session:job"});
      return !GroupsIn(timeline).empty() && timeline.at("covered").back() == covered;
    };
    ASSERT_TRUE(WaitUntil([&] { return newest_is(1); }));
    ASSERT_EQ(Ctl(kPlainUser, {"session", "pause", "job"}).status, 0);
    EXPECT_TRUE(WaitUntil([&] { return newest_is(0); }));
    ASSERT_EQ(Ctl(kPlainUser, {"session", "resume", "job"}).status, 0);
    EXPECT_TRUE(WaitUntil([&] { return newest_is(1); }));
    ASSERT_EQ(Ctl(kPlainUser, {"session", "stop", "job", "--discard"}).status, 0);
  }
}

TEST_F(HostWebServer, MergesHostsNarrowsToOneAndNamesOneThatIsDown) {
  const Authority authority;
  const std::string remote = authority.AdmitAdmin();
  std::deque<Daemon> daemons;
  std::deque<Process> targets;
  Args hosts;
  for (const char* program : {"named_spin", "named_spin_beta"}) {
    Daemon& daemon = daemons.emplace_back(DaemonOptions{
        .config = fmt::format("state_directory = '{}'\n{}", temp_.Path(program), remote)});
    hosts.push_back(AddressOf(daemon, "TLS"));
    const Process& target = targets.emplace_back(Args{Workload(program), "100000"});
    ASSERT_EQ(daemon.Ctl(kRoot, {"profile", "-p", target.pid_text(), "--detach", "job"}).status, 0);
  }
  const WebSite site(
      Web(Args{"--host", hosts[0] + "," + hosts[1], "--tls-ca", authority.Path("ca.pem")} +
          authority.ClientOptions("admin")),
      kRoot);
  const Args job = {"source=session:job", kAllTime};
  const auto has_both = AllOf(Contains("spin_alpha"), Contains("spin_beta"));
  EXPECT_TRUE(WaitUntil(
      [&] { return testing::Value(FunctionsIn(site.Answer("profile", job)), has_both); }));
  EXPECT_THAT(GroupsIn(site.Answer("timeline", {job[0]})), UnorderedElementsAreArray(hosts));
  EXPECT_THAT(FunctionsIn(site.Answer("profile", job + Args{"only.host=" + hosts[1]})),
              AllOf(Contains("spin_beta"), Not(Contains("spin_alpha"))));

  daemons[0].Stop();
  const Json timeline = site.Answer("timeline", {job[0]});
  EXPECT_THAT(GroupsIn(timeline), ElementsAre(hosts[1]));
  EXPECT_THAT(timeline["notes"], ElementsAre(HasSubstr("Left out " + hosts[0])));
}

}  // namespace
}  // namespace tracerd::rig
