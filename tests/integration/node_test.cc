// Node's frames. Each test runs with the installed node, and before a release with every version.
#include <gmock/gmock.h>
#include <sys/syscall.h>

#include <filesystem>
#include <fstream>
#include <random>
#include <set>

#include "lib/base/text.h"
#include "lib/base/units.h"
#include "tests/support/managed_profile.h"

namespace tracerd::rig {
namespace {

using testing::HasSubstr;
using Sample = ManagedProfile::Sample;

constexpr std::array<std::string_view, 3> kShares = {"seventy", "twenty", "ten"};

double ShareOf(const std::vector<Sample>& samples, const std::function<bool(const Sample&)>& test) {
  return std::ranges::count_if(samples, test) / std::max<double>(samples.size(), 1);
}

double ShareWithPath(const std::vector<Sample>& samples, std::string_view part,
                     std::string_view runtime = "") {
  return ShareOf(samples, [&](const Sample& sample) {
    return sample.Path(runtime).find(part) != std::string::npos;
  });
}

// The parameter is a package of conda-forge, or "installed".
class Node : public DaemonTest, public testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override {
    if (GetParam() == "installed") {
      SKIP_WITHOUT_PROGRAM("node");
      node_ = FindProgram("node");
    } else {
      node_ = CondaPrefix({GetParam()}) + "/bin/node";
    }
  }

  std::string Script(const std::string& name) {
    return temp_.Copy(SourcePath("tests/workloads/node/" + name), name, 0644);
  }

  // Before a release there are enough samples to hold the shares to 3 points.
  static int SamplesForShares() { return GetParam() == "installed" ? 1000 : 6000; }

  // `command` is what follows `node`.
  Process Start(Args args, const Args& command) {
    args.insert(args.end(), {"--", node_});
    args.insert(args.end(), command.begin(), command.end());
    return Process(daemon().CtlCommand(args),
                   {.user = kPlainUser,
                    .env = {"ADDON=" + Workload("cut_addon"), "NODE_PATH=/usr/share/nodejs"},
                    .directory = temp_.path()});
  }

  // The script starts once the capture has, and the process stays until all has been named.
  Outcome Launch(const Args& args, Args command) {
    command.insert(command.begin(), {"--require", gate_});
    Process ctl = Start(args, command);
    const std::array functions = {"warmUp", "linger"};
    for (const char* function : functions) {
      EXPECT_TRUE(ctl.WaitForOut(function));
      temp_.Write(function, "");
    }
    const Outcome outcome = ctl.Wait();
    for (const char* function : functions) std::filesystem::remove(temp_.Path(function));
    return outcome;
  }

  ManagedProfile Profile(const Args& command, Args options = {"-F", "999"}) {
    options.insert(options.begin(), {"profile", "--format", "json"});
    return ManagedProfile(Launch(options, command));
  }

  // Nearly all samples in `function` are on the line of `script` that has `text`.
  static void ExpectLine(const ManagedProfile& profile, std::string_view function,
                         const std::string& script, std::string_view text) {
    const std::string source = Contents(script);
    const int line = 1 + std::ranges::count(source.substr(0, source.find(text)), '\n');
    const auto is_there = [&](const Sample& sample) {
      const Json& frame = *sample.Find(function);
      return frame.value("file", "") == script && frame.value("line", 0) == line &&
             frame["runtime"] == "v8";
    };
    EXPECT_GE(ShareOf(profile.With(function), is_there), 0.8) << function << '\n' << profile;
  }

  const std::string gate_ = Script("gate.js");
  std::string node_;
};

TEST_P(Node, ALaunchedProgramHasItsSharesAndLines) {
  const std::string script = Script("known_shares.js");
  const ManagedProfile profile =
      Profile({script, std::to_string(SamplesForShares() / 2000.0)}, {"-F", "1999"});
  profile.ExpectKnownShares(kShares);
  EXPECT_GE(ShareWithPath(profile.With("spin"), ";run;round;"), 0.95) << profile;
  ExpectLine(profile, "twenty", script, "return spin(2000");
  ExpectLine(profile, "spin", script, "for (let i = 0; i < steps");
  EXPECT_THAT(profile.outcome().err, HasSubstr("found Node "));
}

TEST_P(Node, AWorkerOfARunningProgramHasItsShares) {
  Process node({node_, Script("known_shares.js"), "1000", "worker"},
               {.user = kPlainUser, .env = {"WORKLOAD_GATE=1"}, .interactive = true});
  ASSERT_TRUE(node.WaitForOut("ready"));
  node.Write("\n");
  ASSERT_TRUE(node.WaitForOut("ready\nready"));
  Process profiler =
      StartCtl(kPlainUser, {"profile", "-F", "1999", "--format", "json", "-p", node.pid_text()});
  node.CloseInput();
  EXPECT_TRUE(
      WaitUntil([&] { return std::ranges::count(profiler.out(), '\n') > SamplesForShares(); }));
  const ManagedProfile profile(profiler.Stop());
  profile.ExpectKnownShares(kShares);
  EXPECT_GE(ShareWithPath(profile.With("spin"), "node::worker::Worker::Run"), 0.95) << profile;
}

TEST_P(Node, EachTierHasTheShares) {
  std::vector<Args> tiers = {{"--jitless"}, {"--always-sparkplug", "--no-opt"}};
  if (OutputOf({node_, "--version"}) >= "v24") {
    tiers.push_back({"--no-turbofan"});
    tiers[1].emplace_back("--no-maglev");
  }
  const std::string script = Script("known_shares.js");
  for (Args command : tiers) {
    SCOPED_TRACE(command[0]);
    command.insert(command.end(), {"--no-enable-lazy-source-positions", script, "0.5"});
    const ManagedProfile profile = Profile(command);
    profile.ExpectKnownShares(kShares);
    ExpectLine(profile, "twenty", script, "return spin(2000");
    ExpectLine(profile, "run", script, "x = round(x)");
  }
}

TEST_P(Node, JavaScriptAndNativeCodeAreInOneStack) {
  const ManagedProfile profile = Profile({Script("shapes.js"), "0.3", "mixed", "match", "größe"});
  const std::vector<Sample> mixed = profile.With("compress");
  ASSERT_GE(mixed.size(), 50) << profile;
  EXPECT_GE(ShareWithPath(mixed, ";repeat;mixed;forEach;compress;"), 0.9) << profile;
  EXPECT_GE(ShareOf(mixed,
                    [](const Sample& sample) {
                      const std::string path = sample.Path();
                      return sample.is_whole && path.find("node::Start") < path.find(";mixed;") &&
                             path.rfind(";deflate") > path.find(";processChunkSync;") &&
                             path.find(";deflate", path.find(";processChunkSync;")) != path.npos;
                    }),
            0.6)
      << profile;
  for (const char* dispatch : {"Builtins_", "::Invoke(", "Execution::Call"}) {
    EXPECT_LE(ShareWithPath(mixed, dispatch), 0.1) << profile;
  }
  EXPECT_GE(ShareWithPath(profile.With("match"), "(regular expression)"), 0.7) << profile;
  EXPECT_GE(profile.With("größe").size(), 50) << profile;
}

TEST_P(Node, NativeKeepsTheDispatchFrames) {
  const ManagedProfile profile =
      Profile({Script("shapes.js"), "0.3", "mixed"}, {"-F", "999", "--native"});
  EXPECT_GE(ShareWithPath(profile.With("compress"), "mixed;forEach;compress", "v8"), 0.9);
  EXPECT_GE(ShareOf(profile.With("compress"),
                    [](const Sample& sample) {
                      return !(sample.Find("forEach") - 1)->contains("runtime");
                    }),
            0.9)
      << profile;
}

TEST_P(Node, AModuleIsNamedByItsPath) {
  const std::string script =
      temp_.Write("my module.mjs",
                  "// \u20ac\r\nfunction wait() { for (let i = 0; i < 3e8; i++); }\r\n"
                  "await null;\r\nwait();\r\n");
  ExpectLine(Profile({script}), "wait", script, "function wait");
}

TEST_P(Node, ClosuresThatTheCollectorMovesHaveNames) {
  const ManagedProfile profile =
      Profile({"--max-semi-space-size=1", Script("shapes.js"), "0.8", "closures"});
  ASSERT_GE(profile.With("repeat").size(), 100) << profile;
  EXPECT_GE(ShareWithPath(profile.With("repeat"), ";closures;", "v8"), 0.9) << profile;
  EXPECT_GE(ShareWithPath(profile.With("closures"), ";young", "v8"), 0.9) << profile;
}

TEST_P(Node, FunctionsBeyondTheCopyOfTheStackAreKept) {
  for (const Args& options : {Args{"--stack-size", "4K"}, Args{"--call-graph", "fp"}}) {
    const char* shape = options[0] == "--call-graph" ? "größe" : "deep";
    const ManagedProfile profile =
        Profile({Script("shapes.js"), "0.5", shape}, {"-F", "199", options[0], options[1]});
    const std::string path = fmt::format(";repeat;{};descend", shape);
    EXPECT_GE(ShareWithPath(profile.With("descend"), path, "v8"), 0.5) << profile;
  }
}

TEST_P(Node, ACutInNativeCodeKeepsTheFunctions) {
  const ManagedProfile profile = Profile({Script("shapes.js"), "0", "load"});
  const std::vector<Sample> cut = profile.With("spin_without_caller");
  ASSERT_GE(cut.size(), 50) << profile;
  EXPECT_GE(ShareWithPath(cut, ";repeat;load;"), 0.5) << profile;
  EXPECT_LE(ShareOf(cut, &Sample::is_whole), 0.1) << profile;
}

TEST_P(Node, AJitMapAddsThePatternsOfRegularExpressions) {
  const ManagedProfile profile = Profile({"--perf-basic-prof", "--interpreted-frames-native-stack",
                                          Script("shapes.js"), "0.4", "match"});
  ASSERT_FALSE(profile.samples().empty());
  std::filesystem::remove(fmt::format("/tmp/perf-{}.map", profile.samples()[0].pid));
  EXPECT_GE(ShareWithPath(profile.With("match"), ";repeat;match;"), 0.9) << profile;
  EXPECT_GE(ShareWithPath(profile.With("match"), "(\\d+ )+x"), 0.5) << profile;
}

TEST_P(Node, WaitsHaveFunctions) {
  const ManagedProfile profile = Profile({Script("shapes.js"), "0.03", "nap"}, {"--off-cpu"});
  EXPECT_GE(ShareWithPath(profile.With("nap"), ";repeat;nap;"), 0.9) << profile;
}

TEST_P(Node, EventsHaveFunctions) {
  const Outcome outcome = Launch({"trace", "-e", "syscalls:sys_enter_getppid", "--user-stack"},
                                 {Script("shapes.js"), "0.05", "probe"});
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.out, testing::ContainsRegex("probe[^\n]*shapes.js[^\n]*\n[^\n]*repeat"));
}

// Of the scripts of churn.js.
size_t CountNamedScripts(std::string_view out) {
  constexpr std::string_view kName = "\"inner_";
  std::set<std::string_view> names;
  for (size_t at = out.find(kName); at != out.npos; at = out.find(kName, at + 1)) {
    names.insert(out.substr(at, out.find('"', at + 1) - at));
  }
  return names.size();
}

TEST_P(Node, CodeThatIsReplacedAllTheTimeGetsNoWrongName) {
  Process node({node_, "--expose-gc", "--allow-natives-syntax", Script("churn.js")},
               {.user = kPlainUser});
  Process profiler =
      StartCtl(kPlainUser, {"profile", "-F", "499", "--format", "json", "-p", node.pid_text()});
  EXPECT_TRUE(WaitUntil([&] { return CountNamedScripts(profiler.out()) >= 20; }));
  const ManagedProfile profile(profiler.Stop());
  std::set<int> scripts;
  for (const Sample& sample : profile.samples()) {
    std::set<int> numbers;
    std::optional<int> caller;
    for (const Json& frame : sample.frames) {
      if (!frame.contains("runtime")) continue;
      const std::string function = frame["function"];
      const auto number = ParseInteger<int>(function.substr(function.find('_') + 1));
      if (function.starts_with("caller_")) caller = number;
      if (!function.starts_with("inner_") && !function.starts_with("outer_")) continue;
      ASSERT_EQ(frame.value("file", ""), fmt::format("gen_{}.js", *number)) << sample.Path();
      numbers.insert(*number);
    }
    ASSERT_LE(numbers.size(), 1) << sample.Path();
    if (numbers.empty() || !caller) continue;
    ASSERT_EQ(*numbers.begin() % 7, *caller) << sample.Path();
    scripts.merge(numbers);
  }
  EXPECT_GE(scripts.size(), 5) << profile;
}

// Sets every third word of V8's pages, which are aligned to their size, to another word's value.
void ScrambleHeap(pid_t pid) {
  constexpr uint64_t kPageBytes = 256 * kKiB;
  std::mt19937 random(1);
  std::fstream memory(fmt::format("/proc/{}/mem", pid), std::ios::in | std::ios::out);
  const std::string maps = Contents(fmt::format("/proc/{}/maps", pid));
  for (const std::string_view line : Lines(maps)) {
    const std::vector<std::string_view> fields = Words(line);
    const std::vector<std::string_view> range = Split(fields[0], '-');
    const uint64_t start = *ParseInteger<uint64_t>(range[0], 16);
    const uint64_t size = *ParseInteger<uint64_t>(range[1], 16) - start;
    if (fields.size() > 5 || fields[1] != "rw-p" || start % kPageBytes != 0 || size > 4 * kMiB) {
      continue;
    }
    std::vector<uint64_t> words(size / 8);
    memory.seekg(start).read(reinterpret_cast<char*>(words.data()), size);
    for (size_t i = 0; i < words.size(); i += 3) words[i] = words[random() % words.size()];
    memory.seekp(start).write(reinterpret_cast<const char*>(words.data()), size).flush();
  }
}

TEST_P(Node, GarbageInTheHeapCostsOnlyNames) {
  Process node({node_, "--single-threaded", Script("shapes.js"), "0", "block"},
               {.user = kPlainUser, .interactive = true});
  ASSERT_TRUE(node.WaitForOut("ready"));
  const std::string call = fmt::format("/proc/{}/syscall", node.pid());
  ASSERT_TRUE(
      WaitUntil([&] { return Contents(call).starts_with(fmt::format("{} 0x0 ", SYS_read)); }));
  const Args command = {"profile",  "--off-cpu", "--duration", "100ms",
                        "--format", "json",      "-p",         node.pid_text()};
  const ManagedProfile before(Ctl(kPlainUser, command));
  EXPECT_EQ(ShareWithPath(before.With("block"), ";repeat;block;readSync"), 1) << before;

  ScrambleHeap(node.pid());
  const ManagedProfile after(Ctl(kPlainUser, command));
  EXPECT_GT(ShareWithPath(after.samples(), "node::Start"), 0) << after;
  EXPECT_THAT(after.outcome().err, HasSubstr("lack some functions"));
  EXPECT_TRUE(node.Running());
}

using RealNode = Node;

// Adds the samples in and below this node of a .cpuprofile to each function's total.
double AddInclusive(const std::map<int, Json>& nodes, int id,
                    std::map<std::string, double>& totals) {
  const Json& node = nodes.at(id);
  double samples = node.value("hitCount", 0);
  for (const int child : node.value("children", std::vector<int>())) {
    samples += AddInclusive(nodes, child, totals);
  }
  totals[node["callFrame"]["functionName"]] += samples;
  return samples;
}

// That profiler gives the time of these functions to their caller once they are inlined.
TEST_P(RealNode, SharesAgreeWithNodesOwnProfiler) {
  const ManagedProfile profile = Profile({"--cpu-prof", "--cpu-prof-name=own.json",
                                          "--no-turbo-inlining", Script("known_shares.js"), "4"},
                                         {"-F", "1999"});
  profile.ExpectKnownShares(kShares);
  const Json own = Json::parse(Contents(temp_.Path("own.json")));
  std::map<int, Json> nodes;
  for (const Json& node : own["nodes"]) nodes[node["id"]] = node;
  std::map<std::string, double> totals;
  AddInclusive(nodes, 1, totals);
  const double all = totals["seventy"] + totals["twenty"] + totals["ten"];
  ASSERT_GE(all, 500);
  for (size_t i = 0; i < kShares.size(); ++i) {
    const double theirs = totals[std::string(kShares[i])] / all;
    ShowShare("--cpu-prof", theirs);
    const double ours = profile.Shares(kShares)[i];
    EXPECT_NEAR(ours, theirs, 0.01 + 5 * std::sqrt(ours * (1 - ours) / all));
  }
}

TEST_P(RealNode, TheStacksOfEslintAreWholeAndNamed) {
  SKIP_WITHOUT_PROGRAM("eslint");
  std::filesystem::copy("/usr/share/nodejs/eslint/lib/rules", temp_.Path("rules"));
  temp_.Write(".eslintrc.json", R"({"env": {"es2020": true}, "rules": {"indent": 1, "quotes": 1,
      "no-unused-vars": 1, "no-undef": 1, "max-len": 1, "complexity": 1, "no-shadow": 1}})");
  const ManagedProfile profile(Start({"profile", "-F", "1999", "--format", "json"},
                                     {FindProgram("eslint"), "--no-inline-config", "--format",
                                      "unix", "-o", "report.txt", "rules/no-[a-m]*.js"})
                                   .Wait());
  // The other threads compile and collect garbage.
  std::vector<Sample> main_thread;
  std::ranges::copy_if(profile.samples(), std::back_inserter(main_thread),
                       [](const Sample& sample) { return sample.row->at("tid") == sample.pid; });
  ASSERT_GE(profile.With("runRules").size(), 100) << profile;
  const double share =
      ShareOf(main_thread, &Sample::is_whole) - profile.UnnamedStacks() / main_thread.size();
  ShowShare("whole and named", share);
  EXPECT_GE(share, 0.95) << profile;
}

const auto kNodeReleases = testing::Values("nodejs=18", "nodejs=20", "nodejs=22", "nodejs=24");
INSTANTIATE_TEST_SUITE_P(Host, Node, testing::Values("installed"), NameOfRelease);
INSTANTIATE_TEST_SUITE_P(Release, Node, kNodeReleases, NameOfRelease);
INSTANTIATE_TEST_SUITE_P(Release, RealNode, kNodeReleases, NameOfRelease);

using HostFutureNode = DaemonTest;

TEST_F(HostFutureNode, KeepsItsNativeFramesAndIsNoted) {
  const Process node({Workload("future_node")}, {.user = kPlainUser});
  Process profiler = StartCtl(kPlainUser, {"profile", "--format", "json", "-p", node.pid_text()});
  EXPECT_TRUE(profiler.WaitForOut("it has V8 99.1, and only Node 18"));
  EXPECT_TRUE(profiler.WaitForOut(R"("function":"main")"));
  EXPECT_EQ(profiler.Stop().status, 0);
}

}  // namespace
}  // namespace tracerd::rig
