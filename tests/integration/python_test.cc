// Python frames, on Debian's CPython and, before a release, on each supported one from conda-forge.
#include <sys/syscall.h>

#include <regex>
#include <set>

#include "lib/base/text.h"
#include "lib/runtimes/python/line_table.h"
#include "tests/support/managed_profile.h"

namespace tracerd::rig {
namespace {

using testing::HasSubstr;
using Sample = ManagedProfile::Sample;

constexpr std::array<std::string_view, 3> kPythonSharers = {"heavy", "medium", "light"};
constexpr char kShapes[] = "tests/workloads/python/shapes.py";
constexpr char kDebians[] = "/usr/bin/python3";

// Of the samples that have `function`, the share for which `holds` does; 0 if they are too few.
double ShareWhere(const ManagedProfile& profile, std::string_view function,
                  const std::function<bool(const Sample&)>& holds) {
  const std::vector<Sample> samples = profile.With(function);
  const auto good = static_cast<double>(std::ranges::count_if(samples, holds));
  return samples.size() < 20 ? 0 : good / static_cast<double>(samples.size());
}

// Nearly all samples with `function` are whole, and have these Python frames one after the other.
void ExpectPath(const ManagedProfile& profile, std::string_view function, std::string_view path) {
  const auto has_path = [path](const Sample& sample) {
    return sample.is_whole && sample.Path("python").find(path) != std::string::npos;
  };
  EXPECT_GE(ShareWhere(profile, function, has_path), 0.8) << path << '\n' << profile;
}

std::string PythonPath(const Json& stack) {
  return Sample{.frames = stack.get_ref<const Json::array_t&>()}.Path("python");
}

class PythonTest : public DaemonTest {
 protected:
  virtual Args Interpreter() { return {kDebians}; }

  Args Shapes(const Args& shapes, const std::string& seconds = "0.1") {
    Args command = Interpreter();
    command.insert(command.end(), {script_, seconds});
    command.insert(command.end(), shapes.begin(), shapes.end());
    return command;
  }

  // A new program's capture starts while it runs, so it warms up until its frames have been seen.
  ManagedProfile Launch(const Args& options, const Args& command, const User& user = kPlainUser) {
    Args args = {"profile", "--format", "json"};
    for (const Args& more : {options, {"--"}, command}) {
      args.insert(args.end(), more.begin(), more.end());
    }
    Process ctl(daemon().CtlCommand(args),
                {.user = user, .env = {"WORKLOAD_GATE=busy"}, .interactive = true});
    for (const char* function : {"\"warm_up\"", "\"linger\""}) {
      if (!ctl.WaitForOut(function)) break;
      ctl.Write("\n");
    }
    return ManagedProfile(ctl.Wait());
  }

  static Process StartAtGate(const Args& command) {
    return Process(command, {.user = kPlainUser, .env = {"WORKLOAD_GATE=1"}, .interactive = true});
  }

  // The program stays until the output has `last`, so that all its code can still be read.
  Outcome Attach(Args args, const Args& command, std::string_view last = "\"linger\"") {
    Process python = StartAtGate(command);
    EXPECT_TRUE(python.WaitForOut("ready"));
    args.insert(args.end(), {"--format", "json", "-p", python.pid_text()});
    Process ctl = StartCtl(kPlainUser, args);
    EXPECT_TRUE(ctl.WaitForOut("\n"));
    python.Write("\n");
    EXPECT_TRUE(ctl.WaitForOut(last));
    python.Write("\n");
    EXPECT_EQ(python.Wait().status, 0);
    return ctl.Wait();
  }

  ManagedProfile Profile(const Args& shapes, Args options = {}, const char* seconds = "0.1") {
    options.insert(options.begin(), "profile");
    return ManagedProfile(Attach(options, Shapes(shapes, seconds)));
  }

  // Each of the ten calls has its Python frames. Any rows before them are from the warm-up.
  static void ExpectCalls(const Outcome& outcome, std::string_view type, const char* key) {
    std::vector<std::string> paths;
    for (const Json& row : RowsOfType(outcome.out, type)) paths.push_back(PythonPath(row[key]));
    const auto last_early = std::find(paths.rbegin(), paths.rend(), "<module>;main;warm_up");
    paths.erase(paths.begin(), last_early.base());
    EXPECT_EQ(paths, std::vector<std::string>(10, "<module>;main;calls;ask_parent")) << outcome;
  }

  const std::string script_ = temp_.Copy(SourcePath(kShapes), "shapes.py");
};

// Each kernel's verifier must accept the programs for samples, system calls and uprobes.
using PythonCapture = PythonTest;

TEST_F(PythonCapture, APlainUserSeesFunctionsInSamplesSystemCallsAndProbes) {
  Process python(Shapes({"calls"}),
                 {.user = kPlainUser, .env = {"WORKLOAD_GATE=busy"}, .interactive = true});
  ASSERT_TRUE(python.WaitForErr("ready"));
  const auto start = [&](Args args) {
    args.insert(args.end(), {"--format", "json", "-p", python.pid_text()});
    return StartCtl(kPlainUser, args);
  };
  Process profile = start({"profile", "-F", "99"});
  ASSERT_TRUE(WaitUntil([&] {
    const std::string out = profile.out();
    const ManagedProfile so_far(Outcome{0, out.substr(0, out.rfind('\n') + 1)});
    return std::ranges::any_of(so_far.samples(), [](const Sample& sample) {
      return sample.is_whole && sample.Path("python") == "<module>;main;warm_up;spin";
    });
  })) << profile.Stop();
  EXPECT_EQ(profile.Stop().status, 0);

  Process trace = start({"trace", "-e", "syscalls:sys_enter_getppid", "--user-stack"});
  Process latency = start({"latency", "libc:getppid", "--stack"});
  for (Process* ctl : {&trace, &latency}) ASSERT_TRUE(ctl->WaitForOut("\"warm_up\""));
  python.Write("\n\n");
  ASSERT_EQ(python.Wait().status, 0);
  ExpectCalls(trace.Wait(), "event", "user_stack");
  ExpectCalls(latency.Wait(), "call", "stack");
}

using HostPython = PythonTest;

TEST_F(HostPython, ASharedLibraryInOtherNamespacesIsNamed) {
  const ManagedProfile profile =
      Launch({},
             {"unshare", "--pid", "--fork", "--mount-proc", Workload("shared_python"),
              "libpython3.11.so.1.0", script_, "0.2", "shares", "forks"},
             kRoot);
  ExpectPath(profile, "heavy", "<module>;main;shares;heavy;spin");
  ExpectPath(profile, "worker", "<module>;main;forks;worker;spin");
}

TEST_F(HostPython, AnyTracepointHasTheFramesOfItsOwnHit) {
  Process python = StartAtGate(Shapes({"naps", "calls", "naps"}));
  ASSERT_TRUE(python.WaitForOut("ready"));
  Process ctl = StartCtl(kRoot, {"trace", "-e", "raw_syscalls:sys_enter", "--filter",
                                 fmt::format("id == {}", SYS_getppid), "--user-stack", "--format",
                                 "json", "-p", python.pid_text()});
  ASSERT_TRUE(ctl.WaitForOut("\n"));
  python.Write("\n\n");
  ASSERT_EQ(python.Wait().status, 0);
  ExpectCalls(ctl.Wait(), "event", "user_stack");
}

TEST_F(HostPython, WithoutBpfTheStacksAreNativeAndANoteSaysWhy) {
  StartDaemon({.launcher = {Workload("without_bpf")}});
  const ManagedProfile profile(Attach({"profile"}, Shapes({"shares"}), "runtime_unreadable"));
  EXPECT_THAT(profile.outcome().out, HasSubstr("cannot load BPF programs"));
  EXPECT_GE(ShareWhere(profile, "_PyEval_EvalFrameDefault", &Sample::is_whole), 0.8) << profile;
  EXPECT_THAT(Ctl(kPlainUser, {"doctor"}).out, HasSubstr("Python's functions cannot be named"));
}

TEST_F(HostPython, DispatchFramesAreKeptOnRequest) {
  const ManagedProfile profile = Profile({"methods"}, {"--native"});
  const std::regex order(
      "Py_BytesMain;.*_PyEval_EvalFrameDefault;<module>;main;methods;.+;"
      "_PyEval_EvalFrameDefault;Cart.__init__;spin");
  const auto is_in_order = [&](const Sample& sample) {
    return std::regex_search(sample.Path(), order);
  };
  EXPECT_GE(ShareWhere(profile, "Cart.__init__", is_in_order), 0.8) << profile;
}

TEST_F(HostPython, FramesNeedNoCopyOfTheStack) {
  const ManagedProfile profile = Profile({"shares"}, {"--call-graph", "fp"}, "0.2");
  const auto has_path = [](const Sample& sample) {
    return sample.Path("python") == "<module>;main;shares;heavy;spin";
  };
  EXPECT_GE(ShareWhere(profile, "heavy", has_path), 0.8) << profile;
}

// The parameter is a package of conda-forge, or empty for Debian's Python.
class Python : public PythonTest, public testing::WithParamInterface<std::string> {
 protected:
  Args Interpreter() override {
    return {GetParam().empty() ? kDebians : CondaPrefix({GetParam()}) + "/bin/python"};
  }

  // Before a release there are enough samples to hold the shares to 3 points.
  static const char* SecondsForShares() { return GetParam().empty() ? "0.5" : "3"; }

  // Before 3.11, code has no qualified name.
  static std::string Qualified(const std::string& name) {
    const bool is_old = GetParam() == "python=3.9" || GetParam() == "python=3.10";
    return is_old ? name.substr(name.rfind('.') + 1) : name;
  }
};

TEST_P(Python, ALaunchedProgramHasItsKnownShares) {
  const ManagedProfile profile = Launch({"-F", "1999"}, Shapes({"shares"}, SecondsForShares()));
  profile.ExpectKnownShares(kPythonSharers);
  EXPECT_THAT(profile.outcome().out, HasSubstr("found CPython 3."));
}

TEST_P(Python, ARunningProgramHasItsKnownSharesAndItsOwnSelfTime) {
  const ManagedProfile profile = Profile({"shares"}, {"-F", "1999"}, SecondsForShares());
  profile.ExpectKnownShares(kPythonSharers);
  ExpectPath(profile, "heavy", "<module>;main;shares;heavy;spin");
  const auto is_in_spin = [](const Sample& sample) { return sample.Path().ends_with(";spin"); };
  EXPECT_GE(ShareWhere(profile, "heavy", is_in_spin), 0.7) << profile;
}

TEST_P(Python, MethodsGeneratorsAndCoroutinesHaveTheirCallersAndLines) {
  const ManagedProfile profile = Profile({"methods", "generator", "coroutine"});
  const std::string init = Qualified("Cart.__init__");
  ExpectPath(profile, init, "<module>;main;methods;" + init + ";spin");
  ExpectPath(profile, Qualified("Cart.größe"), "main;methods;" + Qualified("Cart.größe"));
  ExpectPath(profile, "produce", "<module>;main;generator;produce;spin");
  const std::string inner = Qualified("coroutine.<locals>.inner");
  ExpectPath(profile, inner, Qualified("coroutine.<locals>.outer") + ";" + inner + ";spin");
  const auto has_lines = [&](const Sample& sample) {
    const Json* caller = sample.Find("methods");
    return caller && caller->value("line", 0) == LineOf(kShapes, "# calls __init__") &&
           sample.Find(init)->value("line", 0) == LineOf(kShapes, "# in __init__") &&
           (*caller)["file"] == script_;
  };
  EXPECT_GE(ShareWhere(profile, init, has_lines), 0.8) << profile;
}

TEST_P(Python, ACallbackComesAfterTheNativeCodeThatCallsIt) {
  const ManagedProfile profile = Profile({"callback"});
  const std::regex order(";main;callback;.*ffi_call.*;qsort.*;compare;spin");
  const auto is_in_order = [&](const Sample& sample) {
    return sample.is_whole && std::regex_search(sample.Path(), order);
  };
  EXPECT_GE(ShareWhere(profile, "compare", is_in_order), 0.8) << profile;
}

TEST_P(Python, EachThreadAndForkedWorkerHasItsOwnFrames) {
  const ManagedProfile profile = Profile({"threads", "forks"});
  const auto is_in_zlib = [](const Sample& sample) {
    return sample.Path().find(";deflate") != std::string::npos;
  };
  EXPECT_GE(std::ranges::count_if(profile.samples(), is_in_zlib), 20) << profile;
  EXPECT_GE(std::ranges::count_if(profile.With("compress"), is_in_zlib),
            std::ranges::count_if(profile.samples(), is_in_zlib) * 9 / 10)
      << profile;
  ExpectPath(profile, "compute", Qualified("Thread.run") + ";compute;spin");
  const auto has_line = [](const Sample& sample) {
    return sample.Find("compute")->value("line", 0) == LineOf(kShapes, "# in a thread");
  };
  EXPECT_GE(ShareWhere(profile, "compute", has_line), 0.8) << profile;
  // Each lives for 10 ms of CPU time.
  std::set<int> workers;
  for (const Sample& sample : profile.With("worker")) workers.insert(sample.pid);
  EXPECT_GE(workers.size(), 8) << profile;
  ExpectPath(profile, "worker", "<module>;main;forks;worker;spin");
}

TEST_P(Python, ThreadsThatWaitHaveTheirFrames) {
  const Args off_cpu = {"profile", "--off-cpu"};
  const ManagedProfile naps(Attach(off_cpu, Shapes({"naps"})));
  EXPECT_GE(naps.With("nap").size(), 8) << naps;
  for (const Sample& sample : naps.With("nap")) {
    EXPECT_EQ(sample.Path("python"), "<module>;main;naps;nap");
  }

  Process python = StartAtGate(Shapes({}));
  ASSERT_TRUE(python.WaitForOut("ready"));
  std::optional<ManagedProfile> waits;
  ASSERT_TRUE(WaitUntil([&] {
    waits.emplace(Ctl(kPlainUser, {"profile", "--off-cpu", "--duration", "50ms", "--format", "json",
                                   "-p", python.pid_text()}));
    return waits->samples().size() == 2 && waits->With("wait_at_gate").size() == 1 &&
           waits->With("wait_for_ever").size() == 1;
  })) << *waits;
  EXPECT_EQ(waits->With("wait_at_gate")[0].Path("python"), "<module>;main;wait_at_gate");
  EXPECT_EQ(waits->With("wait_at_gate")[0].Find("wait_at_gate")->value("line", 0),
            LineOf(kShapes, "# at the gate"));
}

TEST_P(Python, DeepRecursionIsMarkedAsCut) {
  const ManagedProfile profile = Profile({"deep"});
  for (const Sample& sample : profile.With("descend")) {
    if (sample.Find("spin") != nullptr) EXPECT_FALSE(sample.is_whole) << sample.Path();
  }
  const auto is_long = [](const Sample& sample) { return sample.frames.size() >= 400; };
  EXPECT_GE(ShareWhere(profile, "descend", is_long), 0.8) << profile;
}

TEST_P(Python, ACutInTheNativeStackKeepsThePythonFrames) {
  const ManagedProfile profile = Profile({"callback"}, {"--stack-size", "256"});
  const auto is_cut_with_all = [](const Sample& sample) {
    return !sample.is_whole && sample.Path("python") == "<module>;main;callback;compare;spin";
  };
  EXPECT_GE(ShareWhere(profile, "compare", is_cut_with_all), 0.8) << profile;
}

TEST_P(Python, CodeThatIsReplacedAllTheTimeGetsNoWrongName) {
  const ManagedProfile profile = Profile({"churn"}, {}, "0.5");
  size_t in_made_code = 0;
  size_t named = 0;
  for (int via = 0; via < 3; ++via) {
    for (const Sample& sample : profile.With(fmt::format("via_{}", via))) {
      ++in_made_code;
      for (const Json& frame : sample.frames) {
        const std::string function = frame.value("function", "");
        if (!function.starts_with("made_")) continue;
        ++named;
        EXPECT_EQ(std::stoi(function.substr(5)) % 3, via) << sample.Path();
        EXPECT_EQ(frame["file"], "file_" + function.substr(5) + ".py");
      }
    }
  }
  EXPECT_GE(named, 100) << profile;
  EXPECT_GE(named, in_made_code * 9 / 10) << profile;
}

TEST_P(Python, CyclicAndFalseChainsCostOnlyTheirCallers) {
  const ManagedProfile profile = Profile({"hostile", "shares"});
  const std::set<std::string> real = {"<module>",
                                      "main",
                                      "hostile",
                                      "with_false_caller",
                                      "frame_address",
                                      "<listcomp>",
                                      Qualified("with_false_caller.<locals>.<listcomp>")};
  size_t cyclic = 0;
  size_t broken = 0;
  for (const Sample& sample : profile.With("with_false_caller")) {
    for (const Json& frame : sample.frames) {
      if (frame.contains("runtime")) EXPECT_THAT(real, testing::Contains(frame["function"]));
    }
    if (sample.Find("hostile") != nullptr) continue;
    EXPECT_FALSE(sample.is_whole) << sample.Path();
    ++(sample.frames.size() > 100 ? cyclic : broken);
  }
  EXPECT_GE(cyclic, 20) << profile;
  EXPECT_GE(broken, 40) << profile;
  ExpectPath(profile, "heavy", "<module>;main;shares;heavy;spin");
}

TEST_P(Python, LineTablesReadAsPythonReadsThem) {
  const std::vector<Json> codes = ParseJsonLines(
      OutputOf({Interpreter()[0], SourcePath("tests/workloads/python/line_tables.py")}));
  ASSERT_GE(codes.size(), 200);
  for (const Json& code : codes) {
    const std::vector<uint8_t> table = code["table"];
    const std::vector<uint64_t> ranges = runtimes::python::DecodeLineTable(
        code["minor"], std::string(table.begin(), table.end()), code["first"]);
    for (const Json& line : code["lines"]) {
      ASSERT_EQ(runtimes::python::LineOf(ranges, line[0]), line[1]) << code;
    }
  }
}

using PythonAndPySpy = Python;

TEST_P(PythonAndPySpy, AgreeOnTheSharesAndTheStacks) {
  const std::string folded = temp_.Path("py-spy.txt");
  Args spy = {CondaPrefix({"py-spy"}) + "/bin/py-spy",
              "record",
              "-r",
              "499",
              "-f",
              "raw",
              "-o",
              folded,
              "--"};
  const Args program = Shapes({"shares"}, "4");
  spy.insert(spy.end(), program.begin(), program.end());
  // It may report an error as the program ends, after writing its result.
  const Outcome spied = RunProgram(spy);
  const ManagedProfile profile = Profile({"shares"}, {}, "4");

  // By the stack down to the caller of `spin`, as in "<module> (shapes.py:9);main (shapes.py:5)".
  std::map<std::string, double> theirs, ours;
  double their_count = 0;
  const std::string text = Contents(folded);
  for (const std::string_view line : Lines(text)) {
    const size_t spin = line.find(";spin (");
    if (spin == std::string_view::npos) continue;
    const int count = ParseInteger<int>(Words(line).back()).value();
    theirs[std::string(line.substr(0, spin))] += count;
    their_count += count;
  }
  double our_count = 0;
  for (const Sample& sample : profile.With("shares")) {
    std::string path;
    for (const Json& frame : sample.frames) {
      if (!frame.contains("runtime") || frame["function"] == "spin") continue;
      path = fmt::format("{} (shapes.py:{}){}{}", frame.value("function", ""),
                         frame.value("line", 0), path.empty() ? "" : ";", path);
    }
    ++ours[path];
    ++our_count;
  }
  ASSERT_GE(their_count, 500) << spied;
  for (const auto& [path, count] : theirs) {
    ShowShare("py-spy: " + path, count / their_count);
    ShowShare("tracerd", ours[path] / our_count);
    EXPECT_NEAR(ours[path] / our_count, count / their_count, 0.05) << path << '\n' << profile;
  }
}

using PythonAndMypy = Python;

// Its modules are compiled for 3.12. Every other version interprets their sources.
TEST_P(PythonAndMypy, NearlyAllStacksAreWholeAndNamed) {
  // A process has no Python frames until it is found, some milliseconds after its start. So that
  // this weighs the same on every machine, it runs for at least 3 s.
  const std::string program = fmt::format(
      "import os, sys, time; sys.path.append('{}/lib/python3.12/site-packages'); import mypy.api\n"
      "while time.process_time() < 3: assert mypy.api.run(sys.argv[1:])[2] == 0\n"
      "os._exit(0)",
      CondaPrefix({"python=3.12", "mypy=1.17", "tomli"}));
  const ManagedProfile profile(Ctl(
      kPlainUser, {"profile", "-F", "999", "--format", "json", "--", Interpreter()[0], "-c",
                   program, "--cache-dir=/dev/null", "--no-site-packages", "--python-version=3.11",
                   temp_.Copy(SourcePath("tests/bench/harness.py"), "harness.py")}));
  const double all = profile.samples().size();
  ASSERT_GE(all, 2000) << profile;
  // A stack has no Python frame while the interpreter starts or the kernel ends the process.
  const double whole = std::ranges::count_if(profile.samples(), &Sample::is_whole);
  const double share = (whole - profile.UnnamedStacks()) / all;
  ShowShare("whole and named", share);
  EXPECT_GE(share, 0.99) << profile;
  EXPECT_GE(profile.With("<module>").size(), 0.95 * all) << profile;
}

const auto kPythonReleases = testing::Values(
    "python=3.9", "python=3.10", "python=3.11", "python=3.12", "python=3.13", "python=3.14",
    "python=3.15", "python-freethreading=3.13", "python-freethreading=3.14");
INSTANTIATE_TEST_SUITE_P(Host, Python, testing::Values(""), NameOfRelease);
INSTANTIATE_TEST_SUITE_P(Release, Python, kPythonReleases, NameOfRelease);
INSTANTIATE_TEST_SUITE_P(Release, PythonAndMypy, kPythonReleases, NameOfRelease);
// py-spy knows neither 3.15 nor free-threaded builds.
INSTANTIATE_TEST_SUITE_P(Release, PythonAndPySpy,
                         testing::Values("python=3.9", "python=3.10", "python=3.11", "python=3.12",
                                         "python=3.13", "python=3.14"),
                         NameOfRelease);

}  // namespace
}  // namespace tracerd::rig
