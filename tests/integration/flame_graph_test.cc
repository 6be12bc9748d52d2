// The flame graph, driven in headless Chromium.
#include <random>
#include <set>

#include "tests/rig/rig.h"
#include "tests/support/browser.h"
#include "tests/support/profile_builder.h"

namespace tracerd::rig {
namespace {

using ::testing::HasSubstr;
using Steps = std::vector<std::pair<std::string, std::string>>;

class HostFlameGraphTest : public testing::Test {
 protected:
  void SetUp() override { SKIP_WITHOUT_PROGRAM("chromium"); }

  std::string Record(ProfileBuilder& stream, std::string_view name = "cpu.tracer") {
    return WriteRecording({&stream}, temp_.Path(name));
  }

  std::string Page(Args args) {
    args.insert(args.end(), {"-o", temp_.Path("page.html")});
    const Outcome outcome = Tracerctl(kPlainUser, args);
    EXPECT_EQ(outcome.status, 0) << outcome;
    return temp_.Path("page.html");
  }

  // What is to be seen when the page has opened, and after each step.
  Json Drive(const std::string& page, Steps steps) {
    steps.insert(steps.begin(), {"look", ""});
    Json script = Json::array();
    for (const auto& [action, argument] : steps) script.push_back(Json::array({action, argument}));
    return EvaluateInPage(page, Contents(SourcePath("tests/integration/flame_graph_driver.js")),
                          "drive(" + script.dump() + ")");
  }

  TempDir temp_;
};

double ShareOf(const Json& view, const std::string& name) {
  return view["boxes"].contains(name) ? view["boxes"][name]["share"].get<double>() : 0;
}

// Above 0 for red, below for blue.
int Warmth(const Json& view, const std::string& name) {
  const int rgb = std::stoi(view["boxes"].at(name)["colour"].get<std::string>().substr(1), {}, 16);
  return (rgb >> 16) - (rgb & 0xff);
}

TEST_F(HostFlameGraphTest, ZoomsSearchesAndInverts) {
  ProfileBuilder stream;
  stream.Samples(50, {"main", "render", "copy"}).Samples(25, {"main", "render"});
  stream.Samples(10, {"main", "parse", "copy", "copy"}).Samples(15, {"main", "parse", "lex"});
  const Json seen = Drive(Page({"report", Record(stream)}), {{"zoom", "parse"},
                                                             {"hover", "lex"},
                                                             {"key", "Escape"},
                                                             {"search", "^c.py|lex"},
                                                             {"search", "copy["},
                                                             {"press", "invert"}});
  ASSERT_EQ(seen.size(), 7);
  EXPECT_THAT(seen[0]["summary"], HasSubstr("100 samples of cpu-clock"));
  EXPECT_NEAR(ShareOf(seen[0], "render"), 0.75, 0.01);
  EXPECT_NEAR(ShareOf(seen[1], "parse"), 1, 0.01);
  EXPECT_NEAR(ShareOf(seen[1], "lex"), 0.6, 0.01);
  EXPECT_EQ(ShareOf(seen[1], "render"), 0);
  EXPECT_THAT(seen[2]["tooltip"], HasSubstr("15.00%, 15 ms in 15 samples"));
  EXPECT_EQ(seen[3]["boxes"], seen[0]["boxes"]);
  EXPECT_EQ(seen[4]["matched"], "Matched 75.00%, 75 ms");
  EXPECT_NE(seen[4]["boxes"]["lex"]["colour"], seen[0]["boxes"]["lex"]["colour"]);
  EXPECT_EQ(seen[4]["boxes"]["parse"], seen[0]["boxes"]["parse"]);
  EXPECT_EQ(seen[5]["matched"], "Matched 0.00%, 0 ns");
  EXPECT_EQ(seen[6]["boxes"]["lex"]["row"], 1);
  EXPECT_NEAR(ShareOf(seen[6], "lex"), 0.15, 0.01);
}

TEST_F(HostFlameGraphTest, NamesStayText) {
  SKIP_WITHOUT_PROGRAM("xmllint");
  const std::string markup = "</script><b>";
  ProfileBuilder stream;
  stream.Samples(50, {markup, std::string("a&amp;\"'\x1b\0\xff]]><!--", 18)}, {.comm = "<b>x"});
  for (int i = 0; i < 10; ++i) {
    stream.Samples(4, {fmt::format("{}&<\U0001F525>&<>&<>&<>&<>&<>&<>&<>&<>", i)});
  }
  const std::string page = Page({"report", Record(stream), "--title", "</title><b>&\x1b"});
  const Outcome lint = RunProgram({"xmllint", "--noout", "--nonet", page});
  EXPECT_EQ(lint.status, 0) << lint;

  const Json seen = Drive(page, {{"hover", markup}, {"search", markup}});
  ASSERT_EQ(seen.size(), 3);
  EXPECT_EQ(seen[0]["title"], "</title><b>&\\x1b");
  EXPECT_GT(ShareOf(seen[0], markup), 0.5);
  EXPECT_GT(ShareOf(seen[0], "a&amp;\"'\\x1b\\x00\\xff]]><!--"), 0.5);
  EXPECT_EQ(seen[0]["boxes"].size(), 15);
  for (const auto& [text, box] : seen[0]["boxes"].items()) EXPECT_EQ(box["fits"], true) << text;
  EXPECT_THAT(seen[1]["tooltip"], testing::StartsWith(markup));
  EXPECT_THAT(seen[2]["matched"], HasSubstr("50 ms"));
  EXPECT_EQ(seen[2]["boldElements"], 0);
}

TEST_F(HostFlameGraphTest, HasAColourForEachRuntimeAndSaysWhereItIsFrom) {
  ProfileBuilder stream;
  for (const std::string runtime : {"python", "jvm", "v8", "<b>new"}) {
    stream.Samples(25, {"main", TestFrame("run").RunBy(runtime, "/srv/" + runtime, 3)});
  }
  const Json seen = Drive(Page({"report", Record(stream)}), {{"hover", "run (jvm)"}});
  ASSERT_EQ(seen.size(), 2);
  EXPECT_THAT(seen[0]["summary"], testing::ContainsRegex("^web1, .*T.*Z for 100 ms"));
  for (const char* entry : {"Python", "Java", "JavaScript", "native code", "JIT"}) {
    EXPECT_THAT(seen[0]["legend"], HasSubstr(entry));
  }
  std::set<Json> colours;
  for (const char* name : {"run (python)", "run (jvm)", "run (v8)", "run (<b>new)"}) {
    EXPECT_NEAR(ShareOf(seen[0], name), 0.25, 0.01) << name;
    colours.insert(seen[0]["boxes"][name]["colour"]);
  }
  EXPECT_EQ(colours.size(), 4);
  EXPECT_THAT(seen[1]["tooltip"], HasSubstr("/srv/jvm"));
}

TEST_F(HostFlameGraphTest, ADiffColoursWhatChanged) {
  ProfileBuilder before;
  ProfileBuilder after;
  before.Samples(20, {"main", "grew"}).Samples(20, {"main", "same"}).Samples(60, {"main", "gone"});
  after.Samples(30, {"main", "grew"}, {.comm = "new"}).Samples(20, {"main", "same"});
  const Json seen =
      Drive(Page({"diff", Record(before, "before.tracer"), Record(after, "after.tracer")}),
            {{"hover", "grew"}, {"colours", "share"}, {"widths", "1"}});
  ASSERT_EQ(seen.size(), 4);
  EXPECT_NEAR(ShareOf(seen[0], "grew"), 0.6, 0.01);
  EXPECT_GT(Warmth(seen[0], "grew"), 0);
  EXPECT_EQ(Warmth(seen[0], "same"), 0);
  EXPECT_LT(Warmth(seen[0], "main"), 0);
  EXPECT_THAT(seen[1]["tooltip"], HasSubstr("Before: 20.00%, 20 ms"));
  EXPECT_THAT(seen[1]["tooltip"], HasSubstr("After: 60.00%, 30 ms"));
  EXPECT_GT(Warmth(seen[2], "same"), 0);
  EXPECT_NEAR(ShareOf(seen[3], "gone"), 0.6, 0.01);
  EXPECT_LT(Warmth(seen[3], "gone"), 0);
}

TEST_F(HostFlameGraphTest, HoldsAHundredThousandDistinctStacks) {
  ProfileBuilder stream;
  std::mt19937 random(1);
  for (int i = 0; i < 100'000; ++i) {
    std::vector<TestFrame> stack = {"main"};
    for (int level = 0, digits = i; level < 5; ++level, digits /= 10) {
      stack.emplace_back(fmt::format("level{}_{}", level, digits % 10));
    }
    while (stack.size() < 20) stack.emplace_back(fmt::format("function_{}", random() % 5000));
    stream.Samples(1, stack);
  }
  const Json seen = Drive(Page({"report", Record(stream)}),
                          {{"zoom", "level0_3"}, {"search", "level4_7"}, {"press", "invert"}});
  ASSERT_EQ(seen.size(), 4);
  EXPECT_NEAR(ShareOf(seen[0], "level0_3"), 0.1, 0.01);
  EXPECT_NEAR(ShareOf(seen[1], "level1_5"), 0.1, 0.01);
  EXPECT_EQ(seen[2]["matched"], "Matched 10.00%, 10 s");
  fmt::print("open {:.0f} ms, zoom {:.0f} ms, search {:.0f} ms, invert {:.0f} ms\n",
             seen[0]["loadMs"].get<double>(), seen[1]["ms"].get<double>(),
             seen[2]["ms"].get<double>(), seen[3]["ms"].get<double>());
}

}  // namespace
}  // namespace tracerd::rig
