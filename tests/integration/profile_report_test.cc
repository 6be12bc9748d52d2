// The reports and exports of a profile: of real runs, and of recordings whose samples are known.
#include "lib/binary/binary.h"
#include "tests/rig/rig.h"
#include "tests/support/profile_builder.h"

namespace tracerd::rig {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

// With single spaces, so that a test does not depend on the widths of columns.
std::vector<std::string> Squeezed(std::string_view text) {
  std::vector<std::string> lines;
  for (const auto line : Lines(text))
    lines.push_back(fmt::format("{}", fmt::join(Words(line), " ")));
  return lines;
}

std::string Printed(const Outcome& outcome) {
  EXPECT_EQ(outcome.status, 0) << outcome;
  return outcome.out;
}

// The words of the first line whose last word is `function`.
std::vector<std::string> RowOf(std::string_view text, std::string_view function) {
  for (const std::string_view line : Lines(text)) {
    const std::vector<std::string_view> words = Words(line);
    if (!words.empty() && words.back() == function) return {words.begin(), words.end()};
  }
  ADD_FAILURE() << "no row for " << function << " in:\n" << text;
  return std::vector<std::string>(8, "0");
}

using ProfileReportTest = DaemonTest;

TEST_F(ProfileReportTest, ARecordingReportsWhatTheRunPrinted) {
  Args args = {"profile", "-F", "499"};
  for (const char* format : {"tracer", "txt", "csv", "folded", "json", "html", "svg", "pprof"}) {
    args.insert(args.end(), {"-o", temp_.Path("live.") + format});
  }
  args.insert(args.end(), {"--", Workload("split_spin"), "300"});
  Printed(Ctl(kPlainUser, args));
  Args report = {"report", temp_.Path("live.tracer")};
  const Args formats = {"txt", "csv", "folded", "json", "html", "svg", "pprof"};
  for (const auto& format : formats) report.insert(report.end(), {"-o", temp_.Path("r.") + format});
  Printed(Tracerctl(kPlainUser, report));
  for (const std::string& format : formats) {
    EXPECT_EQ(Contents(temp_.Path("r.") + format), Contents(temp_.Path("live.") + format))
        << format;
  }
  EXPECT_THAT(Contents(temp_.Path("live.folded")), HasSubstr(";main;spin_heavy"));
}

class HostProfileReportTest : public DaemonTest {
 protected:
  std::string Report(const std::vector<ProfileBuilder*>& streams, Args args = {}) {
    args.insert(args.begin(), {"report", WriteRecording(streams, temp_.Path("known.tracer"))});
    return Printed(Tracerctl(kPlainUser, args));
  }

  std::string Pprof(Args args) {
    args.insert(args.begin(), {"go", "tool", "pprof"});
    return Printed(RunProgram(args, {.env = {"HOME=" + temp_.path()}}));
  }
};

TEST_F(HostProfileReportTest, PprofAndGprofShowTheSameTopFunctions) {
  SKIP_WITHOUT_PROGRAM("go");
  SKIP_WITHOUT_PROGRAM("gprof");
  Printed(Ctl(kPlainUser, {"profile", "-e", "cpu-clock", "--format", "gmon", "-o",
                           temp_.Path("gmon.out"), "-o", temp_.Path("cpu.pprof"), "-o",
                           temp_.Path("cpu.tracer"), "--", Workload("split_spin"), "600"}));
  std::vector<Json> ours = RowsOfType(
      Printed(Tracerctl(
          kPlainUser, {"report", temp_.Path("cpu.tracer"), "--view", "flat", "--format", "json"})),
      "function");
  // A loaded machine may put the kernel between them.
  std::erase_if(ours, [](const Json& row) { return row["module"] == "[kernel]"; });
  ASSERT_GE(ours.size(), 2);
  EXPECT_EQ(ours[0]["function"], "spin_heavy");
  EXPECT_EQ(ours[1]["function"], "spin_light");

  const std::string pprof = Pprof({"-top", "-noinlines", temp_.Path("cpu.pprof")});
  const std::string gprof =
      Printed(RunProgram({"gprof", "-b", Workload("split_spin"), temp_.Path("gmon.out")}));
  EXPECT_THAT(pprof, HasSubstr("File: split_spin"));
  for (const Json& row : {ours[0], ours[1]}) {
    const std::string name = row["function"];
    EXPECT_NEAR(std::stod(RowOf(pprof, name)[1]), 100 * row["self_share"].get<double>(), 0.06);
    EXPECT_NEAR(std::stod(RowOf(gprof, name)[2]), row["self_ns"].get<double>() / 1e9, 0.011);
  }
  EXPECT_THAT(Pprof({"-top", temp_.Path("cpu.pprof")}), HasSubstr("SpinFor (inline)"));
}

TEST_F(HostProfileReportTest, PprofKeepsNamesLabelsAndEachEvent) {
  SKIP_WITHOUT_PROGRAM("go");
  ProfileBuilder one({.host = "a"});
  ProfileBuilder two({.host = "b", .event = "page-faults", .unit = "events"});
  one.Samples(3, {"main", TestFrame("f<void (*)()>").Line("/src/f.cc", 7)}, {.comm = "w\xff"});
  two.Samples(2, {"main"}, {.period = 21, .end = v1::Stack::TOO_DEEP});
  Report({&one, &two}, {"-o", temp_.Path("both.pprof")});
  const std::string raw = Pprof({"-raw", temp_.Path("both.pprof")});
  EXPECT_THAT(raw, HasSubstr("samples/count cpu/nanoseconds[dflt] page_faults/count"));
  EXPECT_THAT(Squeezed(raw), Contains(testing::StartsWith("3 3000000 0:")));
  EXPECT_THAT(Squeezed(raw), Contains(testing::StartsWith("2 0 42:")));
  for (const char* text : {"f<void (*)()> /src/f.cc:7", "comm:[w\\xff] host:[a]", "[truncated]"}) {
    EXPECT_THAT(raw, HasSubstr(text));
  }
}

TEST_F(HostProfileReportTest, AnSvgIsWellFormedWhateverTheNames) {
  SKIP_WITHOUT_PROGRAM("xmllint");
  ProfileBuilder stream;
  stream.Samples(3, {"main", "</title><script>&\x1b\xff\uffff"}, {.comm = "]]>"});
  Report({&stream}, {"-o", temp_.Path("a.SVG"), "--title", "<b>"});
  const std::string known = temp_.Path("known.tracer");
  Printed(Tracerctl(kPlainUser, {"diff", known, known, "-o", temp_.Path("diff.svg")}));
  const auto count = [&](const char* file, const char* element) {
    const std::string path = fmt::format("count(//*[local-name()='{}'])", element);
    return std::stoi(OutputOf({"xmllint", "--nonet", "--xpath", path, temp_.Path(file)}));
  };
  EXPECT_EQ(count("a.SVG", "g"), 3);
  EXPECT_EQ(count("a.SVG", "script"), 0);
  EXPECT_EQ(count("diff.svg", "g"), 2);
}

TEST_F(HostProfileReportTest, CallCountsGiveTimePerCall) {
  SKIP_WITHOUT_PROGRAM("gprof");
  const auto binary = tracerd::Binary::Open(Workload("split_spin"), {}).value();
  const auto frame = [&](const char* name, uint32_t offset) {
    return TestFrame(name).At(binary->AddressOfSymbol(name).value(), offset);
  };
  // More samples at one address than a bin of gmon's holds.
  ProfileBuilder stream;
  stream.Samples(70'000, {frame("main", 8), frame("spin_heavy", 4)});
  stream.Samples(10'000, {frame("main", 8)}).Calls(350, frame("main", 8), frame("spin_heavy", 0));
  stream.Calls(9, frame("main", 12), frame("spin_light", 0));

  const std::vector<std::string> flat = Squeezed(Report({&stream}));
  EXPECT_THAT(flat, Contains(testing::MatchesRegex(
                        "87.50% .* 87.50% .* 70,000 350 200 ms 200 ms app spin_heavy")));
  EXPECT_THAT(flat, Contains("0.00% 0 0.00% 0 0 9 0 0 app spin_light"));
  EXPECT_THAT(Squeezed(Report({&stream}, {"--view", "callers"})),
              Contains(testing::MatchesRegex(R"(87.50% .* 350 200 ms main \[1\])")));
  EXPECT_THAT(
      Printed(Tracerctl(kPlainUser, {"annotate", temp_.Path("known.tracer"), "spin_heavy"})),
      HasSubstr("350 calls, self 200 ms and total 200 ms per call"));

  temp_.Write("gmon.out", Report({&stream}, {"--format", "gmon"}));
  const std::string gprof =
      Printed(RunProgram({"gprof", "-b", Workload("split_spin"), temp_.Path("gmon.out")}));
  EXPECT_THAT(RowOf(gprof, "spin_heavy"),
              ElementsAre("87.50", "70.00", "70.00", "350", "200.00", "200.00", "spin_heavy"));
  EXPECT_EQ(RowOf(gprof, "spin_light")[3], "9");

  ProfileBuilder no_arcs;
  ProfileBuilder no_samples;
  no_arcs.Samples(20, {frame("spin_light", 4)});
  no_samples.Calls(7, frame("main", 8), frame("spin_light", 0));
  for (const auto& [part, column, value] :
       {std::tuple(&no_arcs, 2, "0.02"), std::tuple(&no_samples, 3, "7")}) {
    const std::string file = temp_.Write("gmon.out", Report({part}, {"--format", "gmon"}));
    const Outcome read = RunProgram({"gprof", "-b", Workload("split_spin"), file});
    EXPECT_EQ(RowOf(Printed(read), "spin_light")[column], value);
  }
}

TEST_F(HostProfileReportTest, EachViewAddsUp) {
  ProfileBuilder stream;
  stream.Samples(6, {"main", "work", TestFrame("memcpy").In("/lib/libc.so.6")});
  stream.Samples(3, {"main", "work"}, {.comm = "pool", .tid = 11});
  stream.Samples(1, {"main"}, {.comm = "other", .pid = 20, .tid = 20});
  const auto view = [&](const Args& args) {
    std::vector<std::string> lines = Squeezed(Report({&stream}, args));
    return std::vector(std::ranges::find(lines, "") + 2, lines.end());
  };
  EXPECT_THAT(Report({&stream}), testing::StartsWith("# 10 samples of cpu-clock at 1000 Hz"));
  EXPECT_THAT(view({}), ElementsAre("60.00% 6.00 ms 60.00% 6.00 ms 6 libc.so.6 memcpy",
                                    "30.00% 3.00 ms 90.00% 9.00 ms 3 app work",
                                    "10.00% 1.00 ms 100.00% 10.0 ms 1 app main"));
  EXPECT_THAT(view({"--sort", "total", "--threshold", "95%"}),
              ElementsAre(HasSubstr("main"), HasSubstr("and 2 more")));
  EXPECT_THAT(view({"--image", "libc*"}), ElementsAre(testing::StartsWith("100.00% 6.00 ms")));
  EXPECT_THAT(view({"--comm", "other,none"}), ElementsAre(HasSubstr("1 app main")));
  EXPECT_THAT(view({"--view", "callers", "--limit", "2"}),
              ElementsAre("[1] 100.00% 10.0 ms 1.00 ms 9.00 ms main [1]",
                          "90.00% 9.00 ms 3.00 ms 6.00 ms work [2]", "",
                          "90.00% 9.00 ms 3.00 ms 6.00 ms main [1]",
                          "[2] 90.00% 9.00 ms 3.00 ms 6.00 ms work [2]",
                          "60.00% 6.00 ms 6.00 ms 0 memcpy", HasSubstr("and 1 more")));
  EXPECT_THAT(view({"--view", "images"}),
              ElementsAre("60.00% 6.00 ms 60.00% 6.00 ms 6 /lib/libc.so.6",
                          "40.00% 4.00 ms 100.00% 10.0 ms 4 /bin/app"));
  EXPECT_THAT(view({"--view", "processes"}),
              ElementsAre("90.00% 9.00 ms 9 10 app", "10.00% 1.00 ms 1 20 other"));
  EXPECT_THAT(view({"--view", "threads"}), Contains("30.00% 3.00 ms 3 10 11 pool"));

  const auto nodes = RowsOfType(Report({&stream}, {"--view=tree", "--format=json"}), "tree_node");
  ASSERT_EQ(nodes.size(), 3);
  EXPECT_EQ(nodes[0]["parent"], nullptr);
  EXPECT_EQ(nodes[2]["parent"], nodes[1]["id"]);
  EXPECT_EQ(nodes[2]["self_ns"], 6'000'000);
  EXPECT_EQ(RowsOfType(Report({&stream}, {"--format=json", "--comm=pool"}), "sample").size(), 3);
}

TEST_F(HostProfileReportTest, TextIsShortAndSaysSoWhileRecordsAreWhole) {
  ProfileBuilder stream;
  stream.Samples(995, {"main", "hot"}).Samples(5, {"main", "rare_caller", "rare"});
  const std::string text = Report({&stream});
  EXPECT_EQ(RowOf(text, "rare")[0], "0.50%");
  EXPECT_THAT(text, testing::AllOf(Not(HasSubstr("rare_caller")), HasSubstr("and 1 more")));
  EXPECT_THAT(Report({&stream}, {"--threshold", "0"}), HasSubstr("rare_caller"));
  EXPECT_THAT(Report({&stream}, {"--format", "csv"}), HasSubstr("rare_caller"));
}

TEST_F(HostProfileReportTest, HostsMergeOrStayApart) {
  ProfileBuilder one({.host = "a"});
  ProfileBuilder two({.host = "b"});
  one.Samples(1, {"main"});
  two.Samples(2, {"main"});
  Args args = {"--view", "flat", "--format", "json"};
  EXPECT_EQ(OnlyRowOfType(Report({&one, &two}, args), "function")["self_samples"], 3);
  args.insert(args.end(), {"--by", "host"});
  const std::vector<Json> rows = RowsOfType(Report({&one, &two}, args), "function");
  ASSERT_EQ(rows.size(), 2);
  EXPECT_EQ(rows[1]["host"], "b");
  EXPECT_EQ(rows[1]["self_samples"], 2);
}

TEST_F(HostProfileReportTest, NamesSurviveCsvAndNeverReachATerminalRaw) {
  ProfileBuilder stream;
  const Args names = {"[a 0]", "x) S 1", "a,\"b\"", "two\nlines", "\x1b[2J"};
  for (uint32_t i = 0; i < names.size(); ++i) {
    stream.Samples(8 - i, {names[i]}, {.comm = names[i], .pid = i + 1, .tid = i + 1});
  }
  const std::vector<Json> rows =
      RowsOfType(Report({&stream}, {"--view", "threads", "--format", "json"}), "thread");
  ASSERT_EQ(rows.size(), names.size());
  for (size_t i = 0; i < names.size(); ++i) {
    EXPECT_EQ(rows[i]["comm"], names[i]);
    EXPECT_EQ(rows[i]["pid"], i + 1);
  }
  Printed(RunProgram({"localedef", "-i", "fr_FR", "-f", "ISO-8859-1", temp_.Path("fr_FR")}));
  const ProcessOptions french{.env = {"LC_ALL=fr_FR", "LOCPATH=" + temp_.path()}};
  ASSERT_EQ(RunProgram({"locale", "decimal_point"}, french).out, ",\n");
  const Outcome csv = RunProgram({Binary("tracerctl"), "report", temp_.Path("known.tracer"),
                                  "--view", "threads", "--format", "csv"},
                                 french);
  const Json read = Json::parse(
      Printed(RunProgram({"/usr/bin/python3", "-c",
                          "import csv,json,sys; print(json.dumps([*csv.DictReader(sys.stdin)]))"},
                         {.input = csv.out})));
  ASSERT_EQ(read.size(), names.size());
  EXPECT_EQ(read[2]["comm"], names[2]);
  EXPECT_EQ(read[2]["total_share"], "0.2");
  for (const char* view : {"flat", "callers", "tree", "threads", "processes", "samples"}) {
    const std::string text = Report({&stream}, {"--view", view});
    EXPECT_THAT(text, Not(HasSubstr("\x1b"))) << view;
    EXPECT_THAT(text, HasSubstr("two\\x0alines")) << view;
  }
}

TEST_F(HostProfileReportTest, AnEmptyProfileIsStillAResult) {
  ProfileBuilder stream;
  EXPECT_THAT(Report({&stream}), HasSubstr("No samples"));
  EXPECT_EQ(Report({&stream}, {"--format", "folded"}), "");
  EXPECT_THAT(Report({&stream}, {"--format", "csv"}), testing::StartsWith("host,event,function,"));
  EXPECT_THAT(Report({&stream}, {"--format", "html"}), HasSubstr("0 samples"));
  SKIP_WITHOUT_PROGRAM("go");
  EXPECT_THAT(Pprof({"-raw", temp_.Write("empty.pprof", Report({&stream}, {"--format=pprof"}))}),
              HasSubstr("cpu/nanoseconds"));
}

TEST_F(HostProfileReportTest, DiffShowsSharesAndTimesAndWarnsOfOtherEvents) {
  ProfileBuilder old_build;
  ProfileBuilder new_build;
  ProfileBuilder faults({.event = "page-faults", .unit = "events"});
  old_build.Samples(300, {TestFrame("parse").In("/v1/app")}).Samples(100, {"emit"});
  new_build.Samples(100, {TestFrame("parse").In("/v2/app")}).Samples(100, {"emit"});
  faults.Samples(1, {"parse"}, {.period = 5});
  const std::string before = WriteRecording({&old_build}, temp_.Path("before.tracer"));
  const std::string after = WriteRecording({&new_build}, temp_.Path("after.tracer"));

  const Outcome same = Tracerctl(kPlainUser, {"diff", before, after});
  EXPECT_EQ(same.err, "");
  EXPECT_THAT(Squeezed(same.out),
              testing::IsSupersetOf({"75.00% 50.00% -25.00 300 ms 100 ms -200 ms (-67%) app parse",
                                     "25.00% 50.00% +25.00 100 ms 100 ms 0 app emit"}));
  const std::vector<Json> lines =
      ParseJsonLines(Printed(Tracerctl(kPlainUser, {"diff", before, after, "--format", "json"})));
  ASSERT_EQ(lines.size(), 4);
  EXPECT_EQ(lines[0]["type"], "header");
  EXPECT_EQ(lines[1]["before_self_ns"], 300'000'000);
  EXPECT_EQ(lines[1]["after_self_share"], 0.5);

  const Outcome other =
      Tracerctl(kPlainUser, {"diff", before, WriteRecording({&faults}, temp_.Path("f.tracer"))});
  EXPECT_EQ(other.status, 0) << other;
  EXPECT_THAT(other.err, HasSubstr("the events differ"));
  EXPECT_THAT(Squeezed(other.out), Contains("75.00% 100.00% +25.00 300 ms 5 app parse"));
}

TEST_F(HostProfileReportTest, WrongUsageIsExplained) {
  ProfileBuilder stream;
  const std::string file = WriteRecording({&stream.Samples(1, {"parse"})}, temp_.Path("a.tracer"));
  ProfileBuilder waits({.off_cpu = true});
  const std::string blocked = WriteRecording({&waits}, temp_.Path("b.tracer"));
  const std::vector<std::tuple<Args, int, std::string>> cases = {
      {{"report", file, "--threshold", "nan"}, 2, "percentage"},
      {{"report", file, "--sort", "totl"}, 2, "total"},
      {{"report", file, "--debug-dir", "/no/such"}, 1, "--debug-dir"},
      {{"report", file, "--vmlinux", file}, 1, "tracerctl: --vmlinux"},
      {{"profile", "--archive", "--", "true"}, 2, "-o FILE.tracer"},
      {{"report", blocked, "--format", "gmon"}, 2, "off CPU"},
      {{"diff", file}, 2, "two recordings"},
      {{"diff", file, file, "--format", "pprof"}, 2, "html"},
      {{"annotate"}, 2, "needs a recording"},
      {{"annotate", file, "prase"}, 1, "did you mean parse"},
      {{"annotate", file, "-e", "cycles"}, 1, "only of cpu-clock"},
  };
  for (const auto& [args, status, message] : cases) {
    const Outcome outcome = Tracerctl(kPlainUser, args);
    EXPECT_EQ(outcome.status, status) << outcome;
    EXPECT_THAT(outcome.err, HasSubstr(message));
  }
}

}  // namespace
}  // namespace tracerd::rig
