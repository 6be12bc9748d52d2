// `tracerctl why` on programs that are slow for a known cause, and the profiles of wall time.
#include <sched.h>
#include <unistd.h>

#include <map>
#include <optional>

#include "daemon/host/proc.h"
#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "tests/support/browser.h"
#include "tests/support/cgroup_tree.h"
#include "tests/support/remote.h"
#include "tests/support/sessions.h"

namespace tracerd::rig {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::Ge;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Le;
using ::testing::Not;

// As in slow_causes.c.
constexpr double kNapNs = 30 * kMillisecond;
constexpr int kIdleThreads = 100;

Args FunctionsOf(const Json& stack) {
  Args names;
  for (const Json& frame : stack) names.push_back(frame["function"]);
  return names;
}

// A finding's steps, each as "THREAD STATE".
Args StepsOf(const Json& finding) {
  Args steps;
  const auto add = [&](const Json& step) {
    steps.push_back(step.value("comm", "") + " " + step.value("state", ""));
  };
  add(finding);
  for (const Json& step : finding.value("chain", Json::array())) add(step);
  return steps;
}

bool BlamesTheFlusher(const Outcome& why) {
  return why.out.find("waits for a mutex in update_cache, while flusher") != std::string::npos;
}

// What slow_causes measured of itself.
struct Took {
  explicit Took(std::string_view errors) {
    const auto words = Words(errors.substr(std::min(errors.rfind("took "), errors.size())));
    for (size_t i = 1; double* value : {&slow_ns, &all_ns, &rounds_ns, &running_ns, &runqueue_ns}) {
      if (i < words.size()) *value = static_cast<double>(*ParseInteger<int64_t>(words[i++]));
    }
  }
  double slow_ns = 0, all_ns = 0, rounds_ns = 0, running_ns = 0, runqueue_ns = 0;
};

class WhyTest : public DaemonTest {
 protected:
  void Run(const Args& command, const User& user = kPlainUser) {
    last_ = Ctl(user, Args{"why", "--format", "json", "--"} + command);
    EXPECT_EQ(last_.status, 0) << last_.err;
  }

  // Measures a program from its gate until it has done its work. Under emulation, the start and the
  // exit of its idle threads would outweigh that.
  void Measure(Process& target, const Args& how, const User& user = kPlainUser) {
    Process why = StartCtl(user, Args{"why", "--format", "json"} + how);
    EXPECT_TRUE(why.WaitForOut("header"));
    target.Write("\n");
    EXPECT_TRUE(target.WaitForErr("took"));
    last_ = why.Stop();
    EXPECT_EQ(last_.status, 0) << last_.err;
  }

  // The first in `state`. On a loaded machine, waits for a CPU rightly come before it.
  Json Finding(std::string_view state) {
    for (const Json& finding : RowsOfType(last_.out, "cause")) {
      const std::string text = finding["text"];
      const bool is_load =
          text.find("waits for a CPU") != text.npos && text.find("GIL") == text.npos;
      if (is_load ? state == "runqueue" : finding["state"] == state) return finding;
    }
    ADD_FAILURE() << "no finding of " << state << " in:\n" << Texts();
    return {
        {"stack", Json::array()}, {"chain", Json::array()}, {"text", ""}, {"ns", 0}, {"share", 0}};
  }

  std::string Texts() const {
    std::string texts;
    for (const Json& finding : RowsOfType(last_.out, "cause")) {
      texts += fmt::format("{} {}\n", finding["share"].dump(), finding["text"].dump());
    }
    return texts + last_.err;
  }

  // Of the program's first thread.
  std::map<std::string, double> Account() const {
    std::map<std::string, double> times;
    for (const Json& row : RowsOfType(last_.out, "time")) {
      if (row["comm"] != "slow_causes" || row["pid"] != row["tid"]) continue;
      times[row["state"]] += row["ns"].get<double>();
      times["all"] += row["ns"].get<double>();
    }
    return times;
  }

  // The words are those of the first finding, and its share is within 5 points.
  void ExpectFirst(const std::string& words, double share) const {
    const Json finding = RowsOfType(last_.out, "cause").at(0);
    EXPECT_THAT(finding["text"], HasSubstr(words)) << Texts();
    EXPECT_NEAR(finding["share"], share, 0.05) << Texts();
    fmt::print("{}: {:.1f}%, and by its own clock {:.1f}%\n", words,
               100 * finding["share"].get<double>(), 100 * share);
  }

  std::string Makefile(int link_rounds, int compile_rounds) const {
    return temp_.Write("Makefile", fmt::format("all: a b\n\t@{} hot {}\na b:\n\t@{} hot {}\n",
                                               temp_.Copy(program_, "link"), link_rounds,
                                               temp_.Copy(program_, "compile"), compile_rounds));
  }

  Took MeasureGil(const std::string& seconds) {
    const std::string script = temp_.Copy(SourcePath("tests/workloads/python/gil.py"), "gil.py");
    Process python({"/usr/bin/python3", script, seconds},
                   {.user = kPlainUser, .interactive = true});
    EXPECT_TRUE(python.WaitForOut("ready"));
    Measure(python, {"-p", python.pid_text()});
    return Took(python.err());
  }

  std::string StartPeer(const User& user) {
    peer_.emplace(Args{program_, "serve", "0"}, ProcessOptions{.user = user});
    EXPECT_TRUE(peer_->WaitForOut("\n"));
    return std::string(Trim(peer_->out()));
  }

  const std::string program_ = Workload("slow_causes");
  std::optional<Process> peer_;
  Outcome last_;
};
using Why = WhyTest;
using HostWhy = WhyTest;
using ReleaseWhy = WhyTest;

TEST_F(Why, AMutexLeadsToTheThreadThatSleepsWithIt) {
  GatedWorkload target(kPlainUser, "slow_causes", {"mutex", "20"});
  Measure(target, {"-p", target.pid_text()});
  const Took took(target.err());
  const Json finding = Finding("lock");
  ASSERT_THAT(StepsOf(finding), ElementsAre("slow_causes lock", "flusher sleep")) << Texts();
  EXPECT_THAT(FunctionsOf(finding["stack"]), Contains("update_cache"));
  EXPECT_THAT(FunctionsOf(finding["chain"][0]["stack"]), Contains("nap"));
  EXPECT_THAT(FunctionsOf(finding["chain"][0]["woke_from"]), Contains("Flush"));
  EXPECT_THAT(finding["ns"].get<double>(), AllOf(Ge(kNapNs), Le(took.slow_ns * 1.01)));
  EXPECT_THAT(last_.out, Not(testing::ContainsRegex(kKernelAddress)));
  EXPECT_THAT(RowsOfType(last_.out, "loss"), IsEmpty());

  // They were blocked before the session began.
  const std::vector<Json> idle = RowsOfType(last_.out, "idle");
  const auto pool = std::ranges::find(idle, "pool", [](const Json& row) { return row["comm"]; });
  ASSERT_NE(pool, idle.end());
  EXPECT_THAT(FunctionsOf((*pool)["stack"]), Contains("wait_for_work"));
  EXPECT_THAT((*pool)["threads"].get<int>(), AllOf(Ge(1), Le(kIdleThreads)));
}

TEST_F(Why, UnderEpollASlowPeerIsNamedButNotAnotherUsersTask) {
  const std::string port = StartPeer(kOtherUser);
  GatedWorkload target(kPlainUser, "slow_causes", {"tcp", "20", port});
  Measure(target, {"-p", target.pid_text()});
  const Json finding = Finding("network");
  EXPECT_EQ(finding.value("object", ""), "127.0.0.1:" + port) << Texts();
  EXPECT_THAT(FunctionsOf(finding["stack"]), Contains("call_upstream"));
  EXPECT_THAT(StepsOf(finding), ElementsAre("slow_causes network", "[other] other"));
  EXPECT_THAT(last_.out, Not(HasSubstr(fmt::format("id\":{},", peer_->pid()))));
  EXPECT_THAT(last_.out, Not(HasSubstr("await_request")));
}

TEST_F(HostWhy, RootSeesWhoAnswersAndTheKernelsFrames) {
  Run({program_, "tcp", "20", StartPeer(kOtherUser)}, kRoot);
  const Json finding = Finding("network");
  ASSERT_EQ(finding["chain"].size(), 1) << Texts();
  EXPECT_EQ(finding["chain"][0]["pid"], peer_->pid());
  EXPECT_THAT(FunctionsOf(finding["stack"]), Contains(HasSubstr("schedule")));
  EXPECT_THAT(FunctionsOf(finding["stack"]), Not(Contains(HasSubstr("bpf"))));
}

TEST_F(HostWhy, ABusyProgramHasItsHotFunctionAndAnAccountThatAddsUp) {
  const uint64_t start_ns = NowNs();
  Run({program_, "hot", "20"});
  const auto outside_ns = static_cast<double>(NowNs() - start_ns);
  EXPECT_THAT(Finding("running")["text"].get<std::string>(), HasSubstr("busy in hot_function"));
  EXPECT_EQ(OnlyRowOfType(last_.out, "verdict")["critical_path"], true);
  auto account = Account();
  EXPECT_THAT(account["all"], AllOf(Ge(Took(last_.err).all_ns), Le(outside_ns)));
  EXPECT_GE(account["running"], 20 * 22e6 * 0.98);
}

TEST_F(HostWhy, AChainIsFollowedThroughThreeProcesses) {
  Run({program_, "chain", "20"});
  const Json finding = Finding("pipe");
  ASSERT_THAT(StepsOf(finding), ElementsAre("slow_causes pipe", "middle pipe", "back sleep"));
  EXPECT_THAT(FunctionsOf(finding["chain"][1]["stack"]), Contains("nap"));
  EXPECT_NE(finding["chain"][0]["pid"], finding["chain"][1]["pid"]);
}

TEST_F(HostWhy, EachUnitHasItsOwnFindingsAndAChainLeadsIntoAnother) {
  const CgroupTree tree;
  const std::string recording = temp_.Path("units.tracer");
  // The back begins once the front is there to wait for it.
  const std::string back = fmt::format(
      "{}until read p <{}/cgroup.procs && read c </proc/$p/comm && [ $c = cat ]; do sleep 0.02; "
      "done; for i in 1 2 3 4 5; do sleep 0.1; echo; done",
      tree.Enter("back.service"), tree.Make("front.service"));
  const std::string front = tree.Enter("front.service") + "exec cat";
  const Args command = {"sh", "-c", R"(sh -c "$0" | sh -c "$1")", back, front};
  ASSERT_EQ(Ctl(kRoot, Args{"why", "-o", recording, "--"} + command).status, 0);
  last_ = Tracerctl(kRoot, {"report", recording, "--by", "unit", "--format", "json"});
  std::map<std::string, Args> names;
  for (const Json& row : RowsOfType(last_.out, "time")) {
    if (row["by"]["unit"].is_string()) names[row["by"]["unit"]].push_back(row["comm"]);
  }
  EXPECT_THAT(names["front.service"], AllOf(Contains("cat"), Not(Contains("sleep"))));
  EXPECT_THAT(names["back.service"], AllOf(Contains("sleep"), Not(Contains("cat"))));
  std::vector<Args> in_front;
  for (const Json& finding : RowsOfType(last_.out, "cause")) {
    if (finding["by"]["unit"] == "front.service") in_front.push_back(StepsOf(finding));
    if (finding["by"]["unit"] == "back.service") EXPECT_NE(finding["comm"], "cat");
  }
  EXPECT_THAT(in_front, Contains(ElementsAre("cat pipe", "sleep sleep"))) << Texts();
  for (const char* view : {"findings", "threads"}) {
    EXPECT_THAT(Tracerctl(kRoot, {"report", recording, "--by", "unit", "--view", view}).out,
                HasSubstr("== unit: front.service\n"));
  }
}

TEST_F(HostWhy, ANoisyNeighbourIsNamedOnlyToThoseWhoMayKnowOfIt) {
  const Args on_one_cpu = {"taskset", "-c", std::to_string(sched_getcpu())};
  const std::string noisy = temp_.Copy(program_, "noisy");
  const Process neighbour(on_one_cpu + Args{noisy, "hot", "0"}, {.user = kOtherUser});
  Run(on_one_cpu + Args{program_, "hot", "10"});
  EXPECT_THAT(Finding("runqueue")["text"].get<std::string>(), HasSubstr("behind [other]"));
  EXPECT_THAT(last_.out, Not(HasSubstr("noisy")));
  // Another task may have had the CPU more often, so it is only sure to be among the waits.
  const std::string page = temp_.Path("why.html");
  ASSERT_EQ(
      Ctl(kRoot, Args{"why", "-o", page, "--"} + on_one_cpu + Args{program_, "hot", "10"}).status,
      0);
  EXPECT_THAT(Contents(page), HasSubstr("waits for a CPU, behind noisy"));
}

TEST_F(HostWhy, TheSerialStepOfAParallelBuildComesFirst) {
  SKIP_WITHOUT_PROGRAM("make");
  Run({"make", "-j2", "-f", Makefile(25, 4)});
  EXPECT_THAT(Finding("running")["text"].get<std::string>(),
              testing::StartsWith("link is busy in hot_function"));
}

TEST_F(HostWhy, TheGilIsNamed) {
  MeasureGil("0.15");
  const Json finding = Finding("lock");
  EXPECT_THAT(finding["text"].get<std::string>(), HasSubstr("waits for the GIL in crunch"));
}

TEST_F(HostWhy, ADeadlockFromBeforeTheSessionIsFound) {
  const Process target({program_, "deadlock", "1"}, {.user = kPlainUser});
  ASSERT_TRUE(WaitUntil([&] {
    last_ =
        Ctl(kPlainUser, {"why", "--format", "json", "--duration", "50ms", "-p", target.pid_text()});
    return last_.out.find("deadlock: ") != std::string::npos;
  })) << Texts();
  const Json finding = RowsOfType(last_.out, "cause").front();
  EXPECT_THAT(StepsOf(finding),
              testing::UnorderedElementsAre("slow_causes lock", "backwards lock"));
  EXPECT_THAT(FunctionsOf(finding["stack"]), Contains("lock_both"));
}

TEST_F(HostWhy, AnIdleServiceHasNoFinding) {
  StartPeer(kPlainUser);
  // Its threads may not all have settled yet.
  ASSERT_TRUE(WaitUntil([&] {
    last_ = Ctl(kPlainUser, {"why", "--duration", "100ms", "-p", peer_->pid_text()});
    return last_.out.find("Nothing stands out") != std::string::npos;
  })) << last_;
  EXPECT_THAT(last_.out, AllOf(testing::StartsWith("Mostly idle"),
                               HasSubstr("100 x pool: waits to be signalled in wait_for_work"),
                               HasSubstr("waits for a request in await_client")));
}

TEST_F(HostWhy, ATargetThatNeverWakesIsSeenForTheWholeSession) {
  Process target(
      {"/usr/bin/python3", "-uc", "import threading; print('ready'); threading.Event().wait()"},
      {.user = kPlainUser});
  ASSERT_TRUE(target.WaitForOut("ready"));
  ASSERT_TRUE(WaitUntil([&] { return ReadTaskStatus(target.pid())->state == 'S'; }));
  last_ =
      Ctl(kPlainUser, {"why", "--format", "json", "--duration", "2500ms", "-p", target.pid_text()});
  EXPECT_GE(OnlyRowOfType(last_.out, "verdict")["elapsed_ns"], 2 * kSecond) << last_;
}

TEST_F(HostWhy, FrequentWaitsAreSampledAndWeighted) {
  constexpr int kRounds = 10, kWaits = kRounds * 2000;
  last_ = Ctl(kPlainUser, {"profile", "--wall", "--format", "json", "--", program_, "chatter",
                           std::to_string(kRounds)});
  double all_ns = 0, napped_ns = 0, asks = 0;
  for (const Json& sample : RowsOfType(last_.out, "sample")) {
    if (sample["comm"] != "slow_causes" || sample["pid"] != sample["tid"]) continue;
    const Args functions = FunctionsOf(sample["stack"]);
    all_ns += sample["period"].get<double>();
    if (std::ranges::count(functions, "nap") != 0) napped_ns += sample["period"].get<double>();
    asks += static_cast<double>(std::ranges::count(functions, "ask_next"));
  }
  const Took took(last_.err);
  EXPECT_THAT(all_ns / took.all_ns, AllOf(Ge(0.6), Le(1.6)));
  EXPECT_GE(napped_ns, kRounds * kNapNs / 2);
  // The rate is bounded, at some 1,400 a second with the clock's samples.
  EXPECT_THAT(asks, AllOf(Ge(1), Le(0.1 * kWaits + 2000 * took.all_ns / kSecond)));
}

TEST_F(HostWhy, OffCpuTimeDoesWithoutBpf) {
  StartDaemon({.launcher = {Workload("without_bpf")}});
  const Outcome profile = Ctl(kPlainUser, {"profile", "--off-cpu", "--view", "tree", "--threshold",
                                           "0", "--", program_, "chain", "3"});
  EXPECT_THAT(profile.out, HasSubstr("nap")) << profile;
  EXPECT_THAT(profile.err, HasSubstr("at every context switch"));
  EXPECT_THAT(Ctl(kPlainUser, {"why", "--", "true"}).err, HasSubstr("BPF"));
}

TEST_F(HostWhy, ARecordingGivesTheSameFindingsAndAPage) {
  const std::string recording = temp_.Path("why.tracer"), page = temp_.Path("why.html");
  const std::string program = temp_.Copy(program_, "<b>&x");
  const Outcome live =
      Ctl(kPlainUser, {"why", "-o", recording, "-o", "-", "--", program, "mutex", "10"});
  EXPECT_THAT(live.out, HasSubstr("<b>&x waits for a mutex in update_cache, while flusher"));
  EXPECT_EQ(Tracerctl(kPlainUser, {"report", recording}).out, live.out);
  ASSERT_EQ(Tracerctl(kPlainUser, {"report", recording, "-o", page}).status, 0);
  SKIP_WITHOUT_PROGRAM("chromium");
  const Json shown = EvaluateInPage(page, R"(
      const waits = threadTimeline.lanes.flatMap((lane) => lane.waits);
      const chainOf = (wait) => (threadTimeline.select(wait), threadTimeline.chain);
      const locks = waits.filter((wait) => wait.state === 'lock' && wait.waker >= 0);)",
                                    R"({findings: element('findings').textContent,
      chains: locks.map((wait) => chainOf(wait).slice(0, 2).map((step) => step.state).join()),
      boxes: flamePage.graph.labels.map((label) => label.name)})");
  EXPECT_THAT(shown["findings"].get<std::string>(), HasSubstr("<b>&x waits for a mutex"));
  EXPECT_THAT(shown["chains"].get<Args>(), Contains("lock,sleep"));
  EXPECT_THAT(shown["boxes"].get<Args>(), AllOf(Contains("update_cache"), Contains("nap")));
}

TEST_F(HostWhy, AFlightRecordersSnapshotHasTheWaitsThatAreStillOpen) {
  GatedWorkload target(kPlainUser, "slow_causes", {"deadlock", "1"});
  const Args steps[] = {{"why", "--detach", "slow", "--keep", "1m", "-p", target.pid_text()},
                        {"session", "pause", "slow"},
                        {"session", "resume", "slow"}};
  for (const Args& step : steps) ASSERT_EQ(Ctl(kPlainUser, step).status, 0);
  target.CloseInput();
  EXPECT_TRUE(WaitUntil([&] {
    const std::string file = temp_.Path("snapshot.tracer");
    EXPECT_EQ(Ctl(kPlainUser, {"session", "snapshot", "slow", "-o", file}).status, 0);
    last_ = Tracerctl(kPlainUser, {"report", file});
    return last_.out.find("deadlock: ") != std::string::npos;
  })) << last_;
}

TEST_F(HostWhy, AStandingSessionPublishesTimeByState) {
  const Process target({program_, "mutex", "0"});
  StartDaemon({.config = fmt::format(
                   "[[sessions]]\nname = 'states'\npublish = true\nby = 'unit'\ntarget.pids = {}\n"
                   "sources.waits = {{summary = true, interval = '50ms'}}\n",
                   target.pid())});
  for (const char* state : {"running", "lock", "sleep"}) {
    const std::string series =
        fmt::format(R"(tracerd_thread_seconds_total{{session="states",state="{}",unit=)", state);
    EXPECT_TRUE(WaitUntil([&] {
      last_ = Ctl(kRoot, {"metrics"});
      return last_.out.find(series) != std::string::npos;
    })) << last_;
  }
}

TEST_F(HostWhy, AnswersForAUnitAndForAnotherHost) {
  const Authority authority;
  StartDaemon({.config = authority.AdmitAdmin()});
  const CgroupTree tree;
  const Process target(
      tree.In("user@65534.service/app.slice/slow.service", {program_, "mutex", "0"}, kPlainUser));
  const Args why = {"why", "--duration", "300ms"};
  const Args remote =
      Args{"--host", AddressOf(daemon(), "TLS"), "--tls-ca", authority.Path("ca.pem")} +
      authority.ClientOptions("admin");
  EXPECT_TRUE(WaitUntil([&] {
    return BlamesTheFlusher(last_ = Ctl(kPlainUser, why + Args{"--unit", "slow"}));
  })) << last_;
  EXPECT_TRUE(WaitUntil([&] {
    return BlamesTheFlusher(last_ = Tracerctl(kRoot, remote + why + Args{"-p", target.pid_text()}));
  })) << last_;
}

TEST_F(HostWhy, BadRequestsSayWhatIsWrong) {
  const std::pair<Args, std::string> cases[] = {
      {{"why", "-C", "0"}, "any CPU"},
      {{"why", "--summary", "-F", "99"}, "no frequency"},
      {{"why", "--summary", "--view", "findings"}, "only the view"},
      {{"profile", "--wall", "--off-cpu"}, "takes no"},
      {{"profile", "--wall", "-e", "page-faults"}, "takes no"}};
  for (const auto& [args, message] : cases) {
    const Outcome outcome = Ctl(kPlainUser, args + Args{"--", "true"});
    EXPECT_NE(outcome.status, 0);
    EXPECT_THAT(outcome.err, HasSubstr(message));
  }
}

class GuestWhy : public WhyTest {
 protected:
  void SetUp() override { SKIP_UNLESS(InGuest(), "it changes cgroups and disks"); }

  // Runs a cause in a cgroup of its name, with a limit that begins once the program is ready.
  Took RunLimited(const Args& cause, const std::string& limit) {
    const std::string group = "/sys/fs/cgroup/" + cause.front();
    Shell("echo +cpu +memory +io >/sys/fs/cgroup/cgroup.subtree_control; mkdir " + group);
    GatedWorkload target(kRoot, "slow_causes", cause);
    Shell(fmt::format("cd {}; echo {} >cgroup.procs; {}", group, target.pid(), limit));
    Measure(target, {"-G", group}, kRoot);
    Shell(fmt::format("echo {} >/sys/fs/cgroup/cgroup.procs; rmdir {}", target.pid(), group));
    return Took(target.err());
  }

  static void Shell(const std::string& script) { OutputOf({"sh", "-ec", script}); }
};

using ReleaseGuestWhy = GuestWhy;

TEST_F(GuestWhy, ALimitOnCpuTimeIsNamed) {
  RunLimited({"hot", "8"}, "echo 10000 100000 >cpu.max");
  const Json finding = Finding("throttled");
  EXPECT_THAT(finding["text"].get<std::string>(), HasSubstr("cgroup /hot (cpu.max 10000 100000)"));
  auto account = Account();
  EXPECT_GT(account["throttled"], 2 * account["running"]) << Texts();
}

TEST_F(GuestWhy, ReclaimUnderMemoryHighIsNamed) {
  RunLimited({"memory", "36"}, "echo 2M >memory.high");
  const Json finding = Finding("memory");
  EXPECT_THAT(finding["text"].get<std::string>(),
              HasSubstr("cgroup /memory (memory.high 2097152)"));
  EXPECT_THAT(FunctionsOf(finding["stack"]), Contains("fill_cache"));
}

TEST_F(GuestWhy, FsyncOnASlowDeviceNamesTheDevice) {
  RunLimited({"fsync", "8", "/dev/vda"}, "echo $(cat /sys/block/vda/dev) wiops=5 >io.max");
  const Json finding = Finding("disk");
  EXPECT_THAT(finding["text"].get<std::string>(),
              HasSubstr("disk vda, on /dev/vda, in commit_log"));
}

TEST_F(ReleaseGuestWhy, ALimitHasTheShareThatTheProgramMeasured) {
  constexpr double kLightWorkNs = 2 * kMillisecond, kRoundNs = 22 * kMillisecond;
  const Took throttled = RunLimited({"hot", "40"}, "echo 20000 100000 >cpu.max");
  ExpectFirst("cpu.max", 1 - 40 * kRoundNs / throttled.rounds_ns);
  const Took reclaimed = RunLimited({"memory", "40"}, "echo 2M >memory.high");
  // Its code is reclaimed too, so it also waits outside the slow step.
  ExpectFirst("memory.high", 1 - 40 * kLightWorkNs / reclaimed.rounds_ns);
  const Took synced =
      RunLimited({"fsync", "20", "/dev/vda"}, "echo $(cat /sys/block/vda/dev) wiops=5 >io.max");
  ExpectFirst("disk vda", synced.slow_ns / synced.rounds_ns);
}

TEST_F(ReleaseGuestWhy, AnswersForTheWholeHostAndForAName) {
  const Process target({program_, "mutex", "0"});
  for (const Args& how : {Args{"-a"}, {"--name", "slow_causes"}}) {
    EXPECT_TRUE(WaitUntil([&] {
      return BlamesTheFlusher(last_ = Ctl(kRoot, Args{"why", "--duration", "3s"} + how));
    })) << last_;
  }
}

TEST_F(ReleaseWhy, TheFirstFindingHasTheShareThatTheProgramMeasured) {
  const std::string port = StartPeer(kPlainUser);
  const std::pair<Args, std::string> causes[] = {{{"hot", "100"}, "busy in hot_function"},
                                                 {{"mutex", "60"}, "a mutex"},
                                                 {{"chain", "60"}, "back"},
                                                 {{"tcp", "60", port}, "127.0.0.1:" + port}};
  for (const auto& [cause, words] : causes) {
    Run(Args{program_} + cause);
    const Took took(last_.err);
    ExpectFirst(words, took.slow_ns / took.all_ns);
  }
}

TEST_F(ReleaseWhy, NoisyNeighboursHaveTheShareThatTheSchedulerCounted) {
  const Args on_one_cpu = {"taskset", "-c", std::to_string(sched_getcpu())};
  const Args noisy = on_one_cpu + Args{temp_.Copy(program_, "noisy"), "hot", "0"};
  const Process one(noisy, {.user = kPlainUser}), other(noisy, {.user = kPlainUser});
  Run(on_one_cpu + Args{program_, "hot", "50"});
  const Took took(last_.err);
  ExpectFirst("behind noisy", took.runqueue_ns / took.all_ns);
}

TEST_F(ReleaseWhy, ASerialStepHasItsShareOfTheBuild) {
  Run({"bash", "-c", "TIMEFORMAT='wall %R'; time make -j2 -f $0", Makefile(100, 30)});
  const size_t wall = last_.err.rfind("wall ");
  ExpectFirst("link is busy in hot_function", Took(last_.err.substr(0, wall)).slow_ns / kSecond /
                                                  std::stod(last_.err.substr(wall + 5)));
}

TEST_F(ReleaseWhy, TheGilHasTheShareThatItsThreadsMeasured) {
  const Took took = MeasureGil("1");
  ExpectFirst("the GIL", took.slow_ns / took.all_ns);
}

TEST_F(ReleaseWhy, ARowLockLeadsToThePostgresBackendThatHoldsIt) {
  const std::string programs = "/usr/lib/postgresql/15/bin/", data = temp_.Path("data");
  SKIP_IF(access(programs.c_str(), X_OK) != 0, "postgresql-15 is not installed");
  OutputOf({programs + "initdb", "-N", "-A", "trust", data}, {.user = kPlainUser});
  Process server({programs + "postgres", "-D", data, "-k", temp_.path(), "-h", ""},
                 {.user = kPlainUser});
  ASSERT_TRUE(server.WaitForErr("ready to accept"));
  const Args psql = {programs + "psql", "-h", temp_.path(), "postgres", "-c"};
  OutputOf(psql + Args{"create table t as select 1 a"}, {.user = kPlainUser});
  Process why = StartCtl(kPlainUser, {"why", "--format", "json", "-p", server.pid_text()});
  ASSERT_TRUE(why.WaitForOut("header"));
  // It outlasts deadlock_timeout, at which the waiter wakes once.
  Process blocker(
      psql + Args{"begin; update t set a = 2", "-c", "select pg_sleep(2)", "-c", "commit"},
      {.user = kPlainUser});
  ASSERT_TRUE(blocker.WaitForOut("UPDATE"));
  OutputOf(psql + Args{"update t set a = 3"}, {.user = kPlainUser});
  last_ = why.Stop();
  const Json finding = RowsOfType(last_.out, "cause").at(0);
  ASSERT_THAT(StepsOf(finding), ElementsAre("postgres lock", "postgres sleep")) << Texts();
  EXPECT_THAT(FunctionsOf(finding["chain"][0]["stack"]), Contains("pg_sleep"));
  EXPECT_GT(finding["share"], 0.9);
  server.Stop();
}

TEST_F(ReleaseWhy, NginxBeforeASlowUpstreamWaitsForItAndAloneIsIdle) {
  SKIP_IF(access("/usr/sbin/nginx", X_OK) != 0, "nginx is not installed");
  Process upstream({"python3", "-uc", R"(
import http.server, time
class Slow(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        time.sleep(0.2)
        self.send_response(204)
        self.end_headers()
server = http.server.HTTPServer(("127.0.0.1", 0), Slow)
print(server.server_port)
server.serve_forever())"},
                   {.user = kOtherUser});
  ASSERT_TRUE(upstream.WaitForOut("\n"));
  const std::string address = "127.0.0.1:" + std::string(Trim(upstream.out()));
  const std::string socket = temp_.Path("nginx.sock");
  std::string config = "daemon off; pid nginx.pid; events {} http { access_log off; ";
  for (const char* kind : {"client_body", "proxy", "fastcgi", "uwsgi", "scgi"}) {
    config += fmt::format("{0}_temp_path {0}; ", kind);
  }
  config += fmt::format(
      "server {{ listen unix:{}; location / {{ proxy_pass http://{}; }} "
      "location /quick {{ return 204; }} }} }}",
      socket, address);
  Process nginx({"/usr/sbin/nginx", "-p", temp_.path(), "-e", "stderr", "-c",
                 temp_.Write("nginx.conf", config)},
                {.user = kPlainUser});
  const Args curl = {"curl", "-sf", "--noproxy", "*", "--unix-socket", socket};
  ASSERT_TRUE(WaitUntil([&] { return RunProgram(curl + Args{"http://nginx/quick"}).status == 0; }));
  const auto measure = [&](const Args& requests) {
    Process why = StartCtl(kPlainUser, {"why", "--format", "json", "-p", nginx.pid_text()});
    ASSERT_TRUE(why.WaitForOut("header"));
    OutputOf(curl + requests);
    last_ = why.Stop();
  };

  measure({"http://nginx/slow[1-10]"});
  const Json finding = RowsOfType(last_.out, "cause").at(0);
  EXPECT_EQ(finding["state"], "network") << Texts();
  EXPECT_THAT(finding["text"], HasSubstr(address));
  EXPECT_GT(finding["share"], 0.9);
  EXPECT_GT(finding["ns"], 1.9 * kSecond);

  measure({"--rate", "5/s", "http://nginx/quick[1-10]"});
  EXPECT_THAT(RowsOfType(last_.out, "cause"), IsEmpty()) << Texts();
  nginx.Stop();
}

TEST_F(ReleaseWhy, TheAccountAgreesWithSchedstat) {
  const Args on_one_cpu = {"taskset", "-c", std::to_string(sched_getcpu())};
  const Process neighbour(on_one_cpu + Args{temp_.Copy(program_, "noisy"), "hot", "0"});
  Run(on_one_cpu + Args{program_, "hot", "100"});
  const Took took(last_.err);
  auto account = Account();
  EXPECT_NEAR(account["all"] / took.all_ns, 1, 0.01);
  EXPECT_NEAR(account["running"] / took.running_ns, 1, 0.02);
  EXPECT_NEAR(account["runqueue"] / took.runqueue_ns, 1, 0.02);
}

}  // namespace
}  // namespace tracerd::rig
