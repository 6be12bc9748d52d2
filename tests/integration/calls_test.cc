// `calls` on user functions, with gprof as the oracle.
#include "lib/base/text.h"
#include "tests/support/latency_rows.h"

namespace tracerd::rig {
namespace {

using testing::HasSubstr;
using Calls = DaemonTest;
using HostCalls = DaemonTest;
// By caller and callee.
using Arcs = std::map<std::pair<std::string, std::string>, uint64_t>;

// In an entry of gprof's call graph, the callers come before the line that starts with '['. Each
// ends in "CALLS[/TOTAL] NAME [<cycle N>] [INDEX]".
Arcs ReadGprofArcs(const std::string& program, const std::string& gmon) {
  const Outcome outcome = RunProgram({"gprof", "-b", "-q", program, gmon});
  EXPECT_EQ(outcome.status, 0) << outcome;
  Arcs arcs;
  std::map<std::string, uint64_t> callers;
  for (const std::string_view line : Lines(outcome.out)) {
    if (line.starts_with("---")) callers.clear();
    std::vector<std::string_view> words =
        Words(line.substr(0, std::min(line.find(" <"), line.rfind(" ["))));
    if (words.size() < 2 || line.find("as a whole") != std::string_view::npos) continue;
    const std::string name(words.back());
    const std::string_view calls = words[words.size() - 2];
    if (line.starts_with('[')) {
      for (const auto& [caller, count] : callers) arcs[{caller, name}] = count;
    } else if (const auto count = ParseInteger<uint64_t>(calls.substr(0, calls.find('/')))) {
      callers[name] = *count;
    }
  }
  return arcs;
}

TEST_F(HostCalls, GivesTheArcsThatGprofGivesOfAProfilingBuild) {
  SKIP_WITHOUT_PROGRAM("gprof");
  ASSERT_EQ(RunProgram({Workload("call_arcs_pg")}, {.directory = temp_.path()}).status, 0);
  const Arcs expected = ReadGprofArcs(Workload("call_arcs_pg"), temp_.Path("gmon.out"));
  ASSERT_EQ(expected.size(), 9u);

  const std::string program = Workload("call_arcs");
  for (const User& user : {kRoot, kPlainUser}) {
    const Outcome outcome = Ctl(user, JsonCommand("calls", {program + ":*"}, {program}));
    ASSERT_EQ(outcome.status, 0) << outcome;
    Arcs arcs;
    for (const Json& row : RowsOfType(outcome.out, "call_count")) {
      const std::set<std::string> profiled = {"leaf", "fib", "is_odd", "is_even", "parse"};
      if (profiled.contains(row["function"])) arcs[{row["caller"], row["function"]}] = row["count"];
      EXPECT_EQ(row["lower_bound"], false);
    }
    EXPECT_EQ(arcs, expected) << outcome;
    EXPECT_EQ(RowOf(outcome, "call_total", "fib")["count"], 177);
    EXPECT_THAT(outcome.out, HasSubstr("probe_cost"));
  }
}

TEST_F(HostCalls, WithSamplesTheGmonFileCarriesTheArcs) {
  SKIP_WITHOUT_PROGRAM("gprof");
  const std::string program = Workload("call_arcs");
  const std::string recording = temp_.Path("run.tracer");
  ASSERT_EQ(Ctl(kPlainUser, {"calls", program + ":*", "--profile", "-o", recording, "--", program})
                .status,
            0);
  const Outcome gmon =
      Tracerctl(kRoot, {"report", recording, "--format", "gmon", "-o", temp_.Path("gmon.out")});
  ASSERT_EQ(gmon.status, 0) << gmon;
  Arcs arcs = ReadGprofArcs(program, temp_.Path("gmon.out"));
  EXPECT_EQ((arcs[{"main", "parse"}]), 20u);
  EXPECT_EQ((arcs[{"parse", "leaf"}]), 190u);
}

TEST_F(HostCalls, SayWhenAGroupingIsIgnored) {
  const std::string program = Workload("call_arcs");
  const Outcome outcome =
      Ctl(kPlainUser, {"calls", program + ":leaf", "--by", "pid", "--", program});
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.err, testing::HasSubstr("--by pid is ignored"));
}

TEST_F(Calls, AreExactOnEveryKernelAsThreadsAndChildrenOfTheTargetComeAndGo) {
  const std::string program = Workload("call_shapes");
  for (const auto& [mode, calls] : {std::pair("churn", 20 * 4 * 10), {"siblings", 20 * 36 * 10}}) {
    const Outcome outcome =
        Ctl(kPlainUser, JsonCommand("calls", {program + ":tick"}, {program, mode, "20"}));
    EXPECT_EQ(RowOf(outcome, "call_total", "tick")["count"], calls) << outcome;
    EXPECT_EQ(RowOf(outcome, "call_total", "tick")["lower_bound"], false);
  }
}

// Inherited uprobe events lose calls in just these cases, unless the kernel can be told not to.
TEST_F(Calls, StayExactAsTasksComeAndGoOrSayThatTheyMayNotBe) {
  const std::string program = Workload("call_shapes");
  const std::string script = program + " churn 20; " + program + " siblings 2; true";
  constexpr int kCalls = 20 * 4 * 10 + 2 * 36 * 10;
  for (const User& user : {kRoot, kPlainUser}) {
    const Outcome outcome =
        Ctl(user, JsonCommand("calls", {program + ":tick"}, {"sh", "-c", script}));
    Json row = RowOf(outcome, "call_total", "tick");
    if (row["lower_bound"] == true && !KernelAtLeast(6, 12)) {
      EXPECT_LE(row["count"], kCalls);
    } else {
      EXPECT_EQ(row["count"], kCalls) << outcome;
      EXPECT_EQ(row["lower_bound"], false);
    }
  }
  const Outcome timed =
      Ctl(kRoot, JsonCommand("latency", {program + ":tick"}, {"sh", "-c", script}));
  Json row = LatencyOf(timed, "tick");
  if (row["partial"] == false || KernelAtLeast(6, 12)) EXPECT_EQ(row["count"], kCalls) << timed;
  EXPECT_LE(row["count"], kCalls);
}

}  // namespace
}  // namespace tracerd::rig
