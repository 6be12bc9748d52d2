// `tracerctl web` on a history that a real daemon keeps, of a cgroup of the test's own.
#include "lib/base/clock.h"
#include "tests/support/browser_tab.h"
#include "tests/support/cgroup_tree.h"
#include "tests/support/sessions.h"
#include "tests/support/web_site.h"

namespace tracerd::rig {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

using HostWebHistory = DaemonTest;
using ReleaseWebHistory = DaemonTest;

TEST_F(HostWebHistory, ShowsUnitsNarrowsAndKeepsAPlainUserToTheirOwn) {
  const CgroupTree tree;
  // They spin for a moment at a time, to leave the CPUs to the daemon.
  const auto spinner = [&](const std::string& unit, const std::string& program, const User& user) {
    return tree.In(unit, {"sh", "-c", R"(while "$0" 50; do sleep 0.2; done)", Workload(program)},
                   user);
  };
  const Process mine(spinner("mine.service", "named_spin", kPlainUser));
  const Process theirs(spinner("theirs.service", "named_spin_beta", kOtherUser));
  StartDaemon({.config = fmt::format("state_directory = '{}'\n[history]\nenabled = true\n"
                                     "frequency = 199\ntarget.cgroup = '{}'\n",
                                     temp_.Path("state"), tree.Make(""))});
  const WebSite root(daemon().CtlCommand({"web"}), kRoot);
  const auto has_both = [&] {
    const std::string timeline = root.Answer("timeline", {"source=history"}).dump();
    return testing::Value(timeline,
                          AllOf(HasSubstr("mine.service"), HasSubstr("theirs.service"))) &&
           testing::Value(root.Answer("profile", {"source=history", kAllTime}).dump(),
                          AllOf(HasSubstr("spin_alpha"), HasSubstr("spin_beta")));
  };
  ASSERT_TRUE(WaitUntil(has_both));

  const Json held = root.Answer("timeline", {"source=history"}).at("held");
  const Args all = {"source=history", fmt::format("range={}-{}", held[0].dump(), held[1].dump())};
  const auto text = [&](const WebSite& site, const std::string& name, const Args& more) {
    return site.Answer(name, all + more).dump();
  };
  const auto only_alpha = AllOf(HasSubstr("spin_alpha"), Not(HasSubstr("spin_beta")));
  const auto only_mine = AllOf(HasSubstr("mine.service"), Not(HasSubstr("theirs.service")));
  EXPECT_THAT(text(root, "profile", {"only.unit=mine.service"}), only_alpha);
  EXPECT_THAT(text(root, "timeline", {"only.unit=mine.service"}), only_mine);
  EXPECT_THAT(text(root, "timeline", {"only.unit=theirs.service", "by=name"}),
              AllOf(HasSubstr(R"("named_spin_beta")"), Not(HasSubstr(R"("named_spin")"))));
  EXPECT_THAT(text(root, "profile", {"base=1-2"}), HasSubstr(R"("lengthsMatch":false)"));

  const WebSite plain(daemon().CtlCommand({"web"}), kPlainUser);
  EXPECT_THAT(text(plain, "profile", {}), only_alpha);
  EXPECT_THAT(text(plain, "timeline", {}), Not(HasSubstr("theirs.service")));
  const std::string piece =
      temp_.Write("piece.tracer", plain.Ask("download", all + Args{"format=tracer"}).body);
  EXPECT_THAT(Tracerctl(kRoot, {"report", piece, "--format", "folded"}).out, only_alpha);
}

TEST_F(ReleaseWebHistory, DowntimeIsAGapInTheHistoryAndInAPieceOfIt) {
  const CgroupTree tree;
  const Process target(tree.In("mine.service", {Workload("named_spin"), "1000000"}));
  StartDaemon({.config = fmt::format("state_directory = '{}'\n[history]\nenabled = true\n"
                                     "frequency = 199\ntarget.cgroup = '{}'\n",
                                     temp_.Path("state"), tree.Make(""))});
  const WebSite site(daemon().CtlCommand({"web"}), kRoot);
  const auto seconds_now = [] { return ClockNs(CLOCK_REALTIME) / kSecond; };
  const auto await_samples = [&] {
    const auto sampled = [&] {
      const std::string rows =
          Ctl(kRoot, {"session", "snapshot", "history", "--format", "folded"}).out;
      return rows.find("spin_alpha") != std::string::npos;
    };
    ASSERT_TRUE(WaitUntil(sampled));
  };
  await_samples();
  daemon().Stop();
  // It is down for the whole of one step of 5 s.
  const uint64_t down = (seconds_now() / 5 + 1) * 5;
  ASSERT_TRUE(WaitUntil([&] { return seconds_now() >= down + 5; }));
  daemon().Start();
  await_samples();
  // A daemon that stops writes all that it has.
  daemon().Stop();
  daemon().Start();

  const auto is_gap = [&](const Json& timeline) {
    const uint64_t step =
        ((down + 2) * 1'000'000 - timeline.value("start", 0UL)) / timeline.value("step", 1UL);
    const Json& covered = timeline.at("covered");
    return covered.at(step) == 0 && covered.front() > 0 && covered.back() > 0;
  };
  const Json timeline = site.Answer("timeline", {"source=history"});
  EXPECT_TRUE(is_gap(timeline)) << timeline;
  const std::string piece = temp_.Write(
      "piece.tracer", site.Ask("download", {"source=history", "format=tracer", kAllTime}).body);
  const Json cut =
      WebSite({Binary("tracerctl"), "web", piece}).Answer("timeline", {"source=file:" + piece});
  EXPECT_EQ(cut["step"], 1'000'000);
  EXPECT_TRUE(is_gap(cut)) << cut;

  SKIP_WITHOUT_PROGRAM("chromium");
  BrowserTab tab;
  tab.Open(site.url());
  EXPECT_TRUE(tab.Await("document.getElementById('groups').innerText.includes('mine.service')"));
  EXPECT_TRUE(tab.Await("document.getElementById('functions').innerText.includes('spin_alpha')"));
  EXPECT_EQ(tab.Text("#source"), "History");
  EXPECT_THAT(tab.Errors(), IsEmpty());
}

}  // namespace
}  // namespace tracerd::rig
