// The page of `tracerctl web`, used as a person would, in headless Chromium through the real
// server.
#include <optional>

#include "tests/support/browser_tab.h"
#include "tests/support/sessions.h"
#include "tests/support/web_site.h"

namespace tracerd::rig {
namespace {

using ::testing::AllOf;
using ::testing::AnyOf;
using ::testing::Each;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::SizeIs;
using ::testing::StartsWith;

class HostWebPage : public DaemonTest {
 protected:
  void SetUp() override {
    SKIP_WITHOUT_PROGRAM("chromium");
    tab_.emplace();
  }
  void TearDown() override {
    if (tab_) EXPECT_THAT(tab_->Errors(), IsEmpty());
  }

  // Waits until the element shows the text, and no answer is still to come.
  testing::AssertionResult Shows(const std::string& selector, const std::string& text) {
    return tab_->Await(fmt::format(
        "[document.querySelector({})].every((one) => one.checkVisibility({{visibilityProperty: "
        "true}}) && one.innerText.includes({})) && !document.querySelector('main:not([hidden]) "
        "[aria-busy=true]')",
        Json(selector).dump(), Json(text).dump()));
  }

  std::optional<BrowserTab> tab_;
};

using ReleaseWebPage = HostWebPage;

TEST_F(HostWebPage, DragsNarrowsComparesAndKeepsTheViewInTheUrl) {
  const WebSite site({Binary("tracerctl"), "web", WriteShopRecording(temp_.Path("shop.tracer"))});
  BrowserTab& tab = *tab_;
  tab.Open(site.url());
  ASSERT_TRUE(Shows("#summary", "13,500 samples of cpu-clock"));
  EXPECT_EQ(tab.Text("#range"), "Mar 1, 14:00:00 – 14:01:40");
  EXPECT_EQ(tab.Text("#groups-body"), "shop.service\t100.0%\t11.1%\ndb.service\t50.0%\t0");
  tab.Hover("#plot", 0.85);
  EXPECT_TRUE(Shows("#chart-tip", "No data was kept"));

  tab.Drag("#plot", 0.6, 0.8);
  ASSERT_TRUE(Shows("#summary", "3,000 samples"));
  EXPECT_EQ(tab.Text("#selection-text"), "14:01:00 – 14:01:20 · 20 s");
  EXPECT_EQ(tab.Text("#groups-body"), "shop.service\t100.0%\t25.0%\ndb.service\t50.0%\t0");
  EXPECT_THAT(
      tab.Text("#functions-body"),
      AllOf(StartsWith("rendershop\t66.7%\t66.7%\nscanshop\t33.3%"), Not(HasSubstr("parse"))));
  tab.Click("#functions-body button");
  EXPECT_TRUE(Shows("#matched", "Matched 66.67%, 20 s"));

  tab.Click("#download-menu summary");
  tab.Click("[data-format=tracer]");
  const Outcome piece = Tracerctl(kRoot, {"report", tab.AwaitDownload(".tracer")});
  EXPECT_THAT(piece.out, AllOf(HasSubstr("3,000 samples"), Not(HasSubstr("parse")))) << piece;

  tab.Click("#groups-body button");
  ASSERT_TRUE(Shows("#summary", "2,000 samples"));
  EXPECT_THAT(tab.Text("#filters"), StartsWith("unit: shop.service"));
  tab.Drag("#plot", 0.3, 0.1, BrowserTab::kShift);
  const std::string changes = "parseshop\t20 s\t−20 s\nrendershop\t0\t+20 s";
  ASSERT_TRUE(Shows("#functions-body", changes));

  tab.Reload();
  ASSERT_TRUE(Shows("#functions-body", changes));
  EXPECT_EQ(tab.Text("#base-text"), "Before: 14:00:10 – 14:00:30");
  EXPECT_EQ(tab.Value("document.getElementById('search').value"), "^render$");
  // Ranges of different lengths compare by share.
  tab.Drag("#plot", 0.1, 0.2, BrowserTab::kShift);
  ASSERT_TRUE(Shows("#functions-body", "parseshop\t100.0%\t−100.0%"));
  tab.Value("history.go(-3)");
  ASSERT_TRUE(Shows("#summary", "3,000 samples"));
  EXPECT_EQ(tab.Text("#filters"), "");

  tab.Drag("#plot", 0.82, 0.88);
  ASSERT_TRUE(Shows("#profile-state", "No samples in Mar 1, 14:01:22 – 14:01:28"));
  tab.Click("#marks button");
  ASSERT_TRUE(Shows("#selection-text", "14:01:35"));
}

TEST_F(ReleaseWebPage, WorksByKeyboard) {
  const WebSite site({Binary("tracerctl"), "web", WriteShopRecording(temp_.Path("shop.tracer"))});
  BrowserTab& tab = *tab_;
  const auto tab_to = [&](const std::string& selector) {
    const std::string has_focus = fmt::format("document.activeElement.matches('{}')", selector);
    for (int left = 60; left > 0 && tab.Value(has_focus) != true; --left) tab.Press("Tab");
    ASSERT_EQ(tab.Value(has_focus), true) << selector;
  };
  tab.Open(site.url());
  ASSERT_TRUE(Shows("#summary", "13,500 samples"));
  tab_to("#charts");
  tab.Press("ArrowRight");
  tab.Press("ArrowRight");
  tab.Press("ArrowRight", BrowserTab::kShift);
  ASSERT_TRUE(Shows("#selection-text", "14:00:02.5 – 14:00:15.0"));
  ASSERT_TRUE(Shows("#summary", "1,875 samples"));
  tab.Press("+");
  ASSERT_TRUE(Shows("#range", "14:00:02.5 – 14:00:15.0"));
  tab_to("#groups-body button");
  tab.Press("Enter");
  ASSERT_TRUE(Shows("#summary", "1,250 samples"));
  tab_to("#scroller");
  tab.Press("ArrowDown");
  tab.Press("ArrowDown");
  EXPECT_THAT(tab.Value("location.hash"), HasSubstr("zoom=shop%0Amain"));
  tab.Reload();
  ASSERT_TRUE(Shows("#summary", "1,250 samples"));
  EXPECT_EQ(tab.Value("document.getElementById('reset').disabled"), false);
}

TEST_F(HostWebPage, HostileNamesStayTextAndNothingComesFromTheNetwork) {
  const auto hostile = [](const std::string& what) {
    return "<img class=planted src=//example.invalid onerror=window.planted=1>&amp;\"'#%+" + what;
  };
  const std::string path = temp_.Path("<img class=planted src=x>&.tracer");
  WriteShopRecording(path, {.host = hostile("host"),
                            .unit = hostile("unit\n\xff"),
                            .comm = hostile("comm"),
                            .function = hostile("function"),
                            .module = "<img class=planted src=x>"});
  const WebSite site({Binary("tracerctl"), "web", path});
  BrowserTab& tab = *tab_;
  const std::string unit = hostile("unit\\x0a\\xff");
  const auto expect_text = [&](const std::string& selector, const std::string& text) {
    EXPECT_TRUE(Shows(selector, text));
    EXPECT_EQ(tab.Value("window.planted || document.querySelectorAll('.planted').length"), 0);
  };
  tab.Open(site.url());
  expect_text("#source-detail", hostile("host"));
  expect_text("#source", path);
  expect_text("#functions-body", hostile("function") + "<img class=planted src=x>");
  expect_text("#groups-body", unit);
  tab.Hover("#plot", 0.952);
  expect_text("#chart-tip", hostile("comm") + " 10 in " + unit);
  tab.Hover("#canvas", 0.1, 0.35);
  expect_text("#tooltip", hostile("comm"));
  tab.Click("#groups-body button");
  expect_text("#summary", "9,000 samples");
  tab.Reload();
  expect_text("#summary", "9,000 samples");
  expect_text("#filters .pill", unit);

  // So does what a link puts in the URL.
  tab.Value(fmt::format("location.hash = new URLSearchParams({{source: {}}})",
                        Json(hostile("link")).dump()));
  expect_text("#page-state", hostile("link"));
  EXPECT_THAT(tab.Requests(),
              AllOf(SizeIs(testing::Gt(5)),
                    Each(AnyOf(StartsWith(site.origin() + "/"), StartsWith("data:")))));
}

TEST_F(HostWebPage, SaysWhatToDoAndFollowsASessionLive) {
  StartDaemon({.config = fmt::format("state_directory = '{}'", temp_.Path("state"))});
  WebSite site(daemon().CtlCommand({"web"}));
  BrowserTab& tab = *tab_;
  tab.Open(site.url());
  ASSERT_TRUE(Shows("#page-state", "tracerctl profile -p PID --detach NAME"));

  // It spins in spin_alpha, waits for a line, and then spins in spin_beta.
  Process target({"sh", "-c", R"(read -r go; "$0" 300; read -r go; "$1" 300; read -r go)",
                  Workload("named_spin"), Workload("named_spin_beta")},
                 {.user = kPlainUser, .interactive = true});
  ASSERT_EQ(Ctl(kPlainUser, {"profile", "-p", target.pid_text(), "--detach", "job"}).status, 0);
  tab.Click("#page-state button");
  ASSERT_TRUE(Shows("#range", ":"));
  tab.Press("l");
  target.Write("\n");
  ASSERT_TRUE(Shows("#functions-body", "spin_alpha"));
  EXPECT_THAT(tab.Text("#functions-body"), Not(HasSubstr("spin_beta")));
  target.Write("\n");
  ASSERT_TRUE(Shows("#functions-body", "spin_beta"));

  daemon().Stop();
  ASSERT_TRUE(Shows("#notices", "Not up to date, and trying again: no daemon is listening"));
  tab.Reload();
  ASSERT_TRUE(Shows("#page-state", "no daemon is listening"));
  daemon().Start();
  tab.Click("#page-state button");
  ASSERT_TRUE(Shows("#page-state", "there is no session job"));
  site.Stop();
  tab.Click("#page-state button");
  EXPECT_TRUE(Shows("#page-state", "run `tracerctl web` again"));
}

}  // namespace
}  // namespace tracerd::rig
