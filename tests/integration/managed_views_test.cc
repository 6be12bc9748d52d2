// Managed frames in each view and format.
#include "tests/support/managed_profile.h"
#include "tests/support/profile_builder.h"
#include "tests/support/remote.h"
#include "tests/support/sessions.h"

namespace tracerd::rig {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

TestFrame PythonFrame(const char* function, const std::string& file, uint32_t line) {
  return TestFrame(function).RunBy("python", file, line);
}

// Reports on recordings in which every sample is known.
class HostManagedViews : public testing::Test {
 protected:
  // Of a project in `root`, with three functions called run: two in Python, and one in C.
  std::string Record(const std::string& root, int in_first) {
    ProfileBuilder stream;
    const TestFrame top = PythonFrame("<module>", root + "/shop.py", 9);
    stream.Samples(in_first, {"main", top, PythonFrame("run", root + "/a/__init__.py", 2)});
    stream.Samples(10, {"main", top, PythonFrame("run", root + "/a/__init__.py", 3)});
    stream.Samples(30, {"main", top, PythonFrame("run", root + "/b/__init__.py", 2), "run"});
    return WriteRecording({&stream}, temp_.Path(fmt::format("{}.tracer", in_first)));
  }

  static std::string Output(const Args& args) {
    const Outcome outcome = Tracerctl(kPlainUser, args);
    EXPECT_EQ(outcome.status, 0) << outcome;
    return outcome.out;
  }

  TempDir temp_;
  const std::string recording_ = Record("/srv/v1", 60);
};

TEST_F(HostManagedViews, AJsonFrameHasARuntimeAndNoAddress) {
  const Json sample =
      RowsOfType(Output({"report", recording_, "--format", "json"}), "sample").at(0);
  EXPECT_EQ(sample["stack"][0], Json({{"function", "run"},
                                      {"module", "/srv/v1/a/__init__.py"},
                                      {"file", "/srv/v1/a/__init__.py"},
                                      {"line", 2},
                                      {"runtime", "python"}}));
  EXPECT_FALSE(sample["stack"][2].contains("runtime"));
}

TEST_F(HostManagedViews, FunctionsOfOneNameInDifferentFilesStayApart) {
  EXPECT_EQ(Output({"report", recording_, "--format", "folded"}),
            "app;main;<module>;run (a/__init__.py) 70\n"
            "app;main;<module>;run (b/__init__.py);run 30\n");
  for (const char* view : {"tree", "callers"}) {
    EXPECT_THAT(Output({"report", recording_, "--view", view}),
                AllOf(ContainsRegex(R"(70\.00% +70\.0 ms[ %.0-9ms]* run \(a/__init__\.py\))"),
                      HasSubstr("run (b/__init__.py)")));
  }
  EXPECT_THAT(Output({"report", recording_, "--format", "svg"}),
              AllOf(HasSubstr("run (a/__init__.py) (70"), HasSubstr(">Python</text>"),
                    HasSubstr(">web1, ")));
}

TEST_F(HostManagedViews, ADiffMatchesThemThoughTheProjectHasMoved) {
  std::map<std::string, std::pair<int, int>> totals;
  for (const Json& row :
       RowsOfType(Output({"diff", recording_, Record("/srv/v2", 20), "--format", "json"}),
                  "function_change")) {
    totals[row["function"]] = {row["before_total_samples"], row["after_total_samples"]};
  }
  EXPECT_EQ(totals, (decltype(totals){{"main", {100, 60}},
                                      {"<module>", {100, 60}},
                                      {"run", {30, 30}},
                                      {"run (a/__init__.py)", {70, 30}},
                                      {"run (b/__init__.py)", {30, 30}}}));
}

TEST_F(HostManagedViews, AMethodsNameIsNoCompilersSuffix) {
  ProfileBuilder stream;
  stream.Samples(1, {TestFrame("shop.Cart.cold").RunBy("jvm", "shop/Cart.java", 1)});
  const std::string path = WriteRecording({&stream}, temp_.Path("java.tracer"));
  EXPECT_THAT(Output({"diff", path, path}), HasSubstr("shop.Cart.cold"));
  temp_.Write("src/shop/Cart.java", "int cold() { return 1; }\n");
  EXPECT_THAT(Output({"annotate", path, "cold", "--search-dirs", temp_.Path("src")}),
              HasSubstr("int cold() { return 1; }"));
}

TEST_F(HostManagedViews, AnnotateShowsLinesAndHasNoInstructions) {
  temp_.Write("a/__init__.py", "def run():\n    heavy()\n    light()\n");
  EXPECT_THAT(Output({"annotate", recording_, "run", "--source", "--search-dirs", temp_.path()}),
              AllOf(ContainsRegex("60.00% +60 [^\n]* 2 +heavy"),
                    ContainsRegex("10.00% +10 [^\n]* 3 +light")));
  const Outcome code = Tracerctl(kPlainUser, {"annotate", recording_, "<module>", "--asm"});
  EXPECT_NE(code.status, 0);
  EXPECT_THAT(code.err,
              HasSubstr("<module> is run by python, and a recording has no instructions"));
}

TEST_F(HostManagedViews, PprofHasTheirFilesAndLines) {
  SKIP_WITHOUT_PROGRAM("go");
  const std::string pprof = temp_.Path("cpu.pprof");
  Output({"report", recording_, "-o", pprof});
  EXPECT_THAT(OutputOf({"go", "tool", "pprof", "-top", "-lines", pprof}),
              AllOf(ContainsRegex("60ms[^\n]* /srv/v1/a/__init__.py:2"),
                    ContainsRegex("10ms[^\n]* /srv/v1/a/__init__.py:3"),
                    HasSubstr("<module> /srv/v1/shop.py:9")));
  EXPECT_THAT(OutputOf({"go", "tool", "pprof", "-top", pprof}),
              ContainsRegex("70ms[^\n]* run .a/__init__.py."));
}

TEST_F(HostManagedViews, GeneratedCodeWithoutNamesIsOneRowForEachMapping) {
  ProfileBuilder stream;
  for (uint32_t offset = 0; offset < 30; ++offset) {
    stream.Samples(1, {TestFrame("").In("[anon]").At(offset < 20 ? 0x7000 : 0x9000, offset)});
  }
  const std::string path = WriteRecording({&stream}, temp_.Path("jit.tracer"));
  EXPECT_EQ(Output({"report", path, "--format", "folded"}),
            "app;[JIT code at 0x7000] 20\napp;[JIT code at 0x9000] 10\n");
  EXPECT_EQ(OnlyRowOfType(Output({"diff", path, path, "--format", "json"}),
                          "function_change")["function"],
            "[JIT code]");
}

TEST_F(HostManagedViews, HostileNamesStayText) {
  ProfileBuilder stream;
  for (const char* file : {"/x/\x1b[2J;<i>\n.py", "/y.py"}) {
    stream.Samples(1, {PythonFrame("=\x1b[1m;<b>\n", file, 1)});
  }
  const std::string path = WriteRecording({&stream}, temp_.Path("odd.tracer"));
  for (const Args& args : {Args{"report", path}, Args{"report", path, "--view", "tree"},
                           Args{"report", path, "--view", "samples"}, Args{"diff", path, path},
                           Args{"annotate", path}, Args{"annotate", path, "--asm"}}) {
    const Outcome outcome = Tracerctl(kPlainUser, args);
    EXPECT_THAT(outcome.out + outcome.err, AllOf(HasSubstr("=\\x1b[1m"), Not(HasSubstr("\x1b"))));
  }
  const std::string folded = Output({"report", path, "--format", "folded"});
  EXPECT_EQ(std::ranges::count(folded, '\n'), 2);
  EXPECT_EQ(std::ranges::count(folded, ';'), 2);
  EXPECT_THAT(Output({"report", path, "--format", "svg"}),
              AllOf(Not(HasSubstr("<b>")), Not(HasSubstr("<i>"))));
}

// The same from a live Python, which runs until its input ends.
class HostManagedStacks : public DaemonTest {
 protected:
  HostManagedStacks() {
    EXPECT_TRUE(python_.WaitForOut("ready"));
    python_.Write("spin('busy')\n");
  }

  // The output once it has held `text`.
  std::string Until(const Args& args, const std::string& text) {
    Process client = StartCtl(kPlainUser, args + Args{"-p", python_.pid_text()});
    EXPECT_TRUE(client.WaitForOut(text));
    return client.Stop().out;
  }

  Process python_{
      {"/usr/bin/python3", temp_.Copy(SourcePath("tests/workloads/python/obey.py"), "obey.py")},
      {.user = kPlainUser, .interactive = true}};
};

TEST_F(HostManagedStacks, AreInTheStacksOfEvents) {
  const std::string recording = temp_.Path("events.tracer");
  const std::string text = Until(
      {"trace", "-e", "syscalls:sys_enter_pselect6", "--user-stack", "-o", recording, "-o", "-"},
      "=> busy (/made/up/busy.py:2)");
  EXPECT_THAT(text, ContainsRegex(R"(=> has_input \([^)]*obey.py:[0-9]+\))"));
  EXPECT_THAT(Tracerctl(kPlainUser, {"report", recording, "--format", "pftrace"}).out,
              HasSubstr("has_input;busy;"));
}

TEST_F(HostManagedStacks, AreInTheStacksOfSlowCalls) {
  EXPECT_THAT(Until({"latency", "libc:select", "--each", "--stack"}, "busy  /made/up/busy.py:2"),
              HasSubstr("has_input"));
}

TEST_F(HostManagedStacks, AreInAPublishedProfile) {
  SKIP_WITHOUT_PROGRAM("go");
  StartDaemon(
      {.config = fmt::format("http.listen = '127.0.0.1:0'\n[[sessions]]\nname = 'cpu'\n"
                             "publish_profile = true\ntarget.pids = {}\nsources.samples = {{}}",
                             python_.pid())});
  ASSERT_TRUE(WaitForSessions(daemon(), 1));
  const std::string url =
      "http://" + AddressOf(daemon(), "HTTP") + "/debug/pprof/profile?seconds=1";
  Outcome pprof;
  EXPECT_TRUE(WaitUntil([&] {
    pprof = RunProgram({"go", "tool", "pprof", "-top", "-lines", url},
                       {.env = {"HOME=" + temp_.path()}});
    return pprof.out.find("busy /made/up/busy.py:3") != std::string::npos;
  })) << pprof;
}

TEST_F(HostManagedStacks, AreInTopAndNativeKeepsTheInterpreter) {
  python_.Write("while not has_input(): [i for i in range(50000)]\n");
  EXPECT_THAT(Until({"top", "-I", "200ms"}, "<listcomp>"), HasSubstr("<string>"));
  const Args json = {"profile", "--format", "json"};
  const auto share_with_interpreter = [&](const Args& args) {
    const std::vector<ManagedProfile::Sample> samples =
        ManagedProfile({.status = 0, .out = Until(args, R"("function":"obey")")}).With("obey");
    const double count = std::ranges::count_if(samples, [](const ManagedProfile::Sample& sample) {
      return sample.Find("_PyEval_EvalFrameDefault") != nullptr;
    });
    return count / samples.size();
  };
  EXPECT_LT(share_with_interpreter(json), 0.5);
  EXPECT_GT(share_with_interpreter(json + Args{"--native"}), 0.5);
}

}  // namespace
}  // namespace tracerd::rig
