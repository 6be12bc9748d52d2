#include <csignal>

#include "daemon/host/cpus.h"
#include "lib/base/text.h"
#include "tests/support/sessions.h"

namespace tracerd::rig {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::Ge;
using ::testing::HasSubstr;
using ::testing::Lt;
using ::testing::Not;

constexpr std::string_view kHeader = R"("type":"header")";

Args StatJson(const Args& args) { return Args{"stat", "--format", "json"} + args; }

std::vector<Json> RowsOf(const Outcome& outcome, std::string_view event) {
  std::vector<Json> rows = RowsOfType(outcome.out, "counter");
  std::erase_if(rows, [&](const Json& row) { return row["event"] != event; });
  return rows;
}

uint64_t Sum(const Outcome& outcome, std::string_view event) {
  EXPECT_EQ(outcome.status, 0) << outcome;
  uint64_t sum = 0;
  for (const Json& row : RowsOf(outcome, event)) {
    if (!row["value"].is_null()) sum += row["value"].get<uint64_t>();
  }
  return sum;
}

// Starting a thread or a process takes some faults beyond those that the workload means to make.
auto AboutFaults(uint64_t pages) { return AllOf(Ge(pages), Lt(pages + 500)); }

// The workload fault_threads, step by step.
class Toucher {
 public:
  explicit Toucher(const User& user, const Args& prefix = {}, const Args& args = {})
      : process_(prefix + Args{Workload("fault_threads")} + args,
                 {.user = user, .interactive = true}) {
    EXPECT_TRUE(process_.WaitForOut("ready"));
  }
  void Do(std::string_view steps) {
    process_.Write(steps);
    EXPECT_TRUE(process_.WaitForOut(fmt::format("done {}\n", steps_ += steps.size())));
  }
  std::string pid() const { return process_.pid_text(); }
  Process& process() { return process_; }

 private:
  Process process_;
  size_t steps_ = 0;
};

class Stat : public DaemonTest {
 protected:
  Outcome CountSteps(const User& user, Toucher& toucher, std::string_view steps, const Args& args) {
    Process stat = StartCtl(user, StatJson(args));
    EXPECT_TRUE(stat.WaitForOut(kHeader));
    toucher.Do(steps);
    return stat.Stop();
  }
};
using HostStat = Stat;
using GuestStat = Stat;

TEST_F(Stat, APlainUsersFaultsAgreeWithRootsPerf) {
  SKIP_WITHOUT_PROGRAM("perf");
  const Args command = {"--", Workload("touch_pages"), "50000"};
  const Outcome perf = RunProgram(Args{"perf", "stat", "-x,", "-e", "page-faults"} + command);
  ASSERT_EQ(perf.status, 0) << perf;
  const double expected = std::stod(perf.err);
  ASSERT_GE(expected, 50000);

  const Outcome ours = Ctl(kPlainUser, StatJson(Args{"-e", "page-faults,cs"} + command));
  EXPECT_NEAR(Sum(ours, "page-faults"), expected, expected / 100);
  EXPECT_GT(Sum(ours, "cs"), 0);
}

TEST_F(Stat, EachThreadIsCountedOnce) {
  Toucher toucher(kPlainUser);
  const Outcome outcome =
      CountSteps(kPlainUser, toucher, "tn", {"-e", "{faults,minor-faults}", "-p", toucher.pid()});
  EXPECT_THAT(Sum(outcome, "faults"), AboutFaults(9000));
  EXPECT_THAT(Sum(outcome, "minor-faults"), AboutFaults(9000));
  EXPECT_EQ(RowsOf(outcome, "faults").at(0)["running_ns"],
            RowsOf(outcome, "minor-faults").at(0)["running_ns"]);
}

TEST_F(HostStat, GroupsAreAttachedAndReadWhileThreadsComeAndGo) {
  Toucher toucher(kPlainUser, {}, {"50"});
  toucher.Do("cc");
  for (int round = 0; round < 3; ++round) {
    const Outcome outcome =
        CountSteps(kPlainUser, toucher, "tn",
                   {"-e", "{syscalls:sys_enter_madvise,cs},syscalls:sys_enter_wait4", "-e",
                    "syscalls:sys_enter_clone", "-p", toucher.pid()});
    EXPECT_EQ(Sum(outcome, "syscalls:sys_enter_wait4"), 1);
    EXPECT_GE(Sum(outcome, "syscalls:sys_enter_madvise"), 9);
    EXPECT_THAT(outcome.out, Not(HasSubstr("counter_unread")));
  }
}

TEST_F(Stat, PerThreadRowsAddUpToTheWhole) {
  Toucher toucher(kPlainUser);
  const Outcome outcome =
      CountSteps(kPlainUser, toucher, "tn", {"-e", "faults", "--per-thread", "-p", toucher.pid()});
  EXPECT_THAT(Sum(outcome, "faults"), AboutFaults(9000));
  int named = 0;
  for (const Json& row : RowsOf(outcome, "faults")) {
    if (row["comm"] == "a,\"b\"\n) S 1") {
      ++named;
      EXPECT_THAT(row["value"].get<uint64_t>(), AboutFaults(1000));
      EXPECT_EQ(row["pid"], toucher.process().pid());
    } else if (row["tid"] == toucher.process().pid()) {
      EXPECT_LT(row["value"], 500) << "it has the faults of the threads that it started";
    }
  }
  EXPECT_EQ(named, 4);
}

TEST_F(HostStat, ACommandsThreadsGetRowsOfTheirOwn) {
  Process stat(daemon().CtlCommand(StatJson(
                   {"-e", "faults", "--per-thread", "-I", "20", "--", Workload("fault_threads")})),
               {.user = kPlainUser, .interactive = true});
  const auto named_threads = [](const std::string& out) {
    std::map<int, uint64_t> faults;
    for (const Json& row : RowsOfType(out.substr(0, out.rfind('\n') + 1), "counter")) {
      if (row["comm"] == "a,\"b\"\n) S 1") faults[row["tid"]] += row["value"].get<uint64_t>();
    }
    return faults;
  };
  ASSERT_TRUE(WaitUntil([&] { return named_threads(stat.out()).size() == 4; }));
  stat.Write("t");
  stat.CloseInput();
  for (const auto& [tid, faults] : named_threads(stat.Wait().out)) {
    EXPECT_THAT(faults, AboutFaults(1000));
  }
}

TEST_F(HostStat, AThreadTargetLeavesOutTheRestOfItsProcess) {
  Toucher toucher(kPlainUser);
  EXPECT_THAT(
      Sum(CountSteps(kPlainUser, toucher, "tnm", {"-e", "faults", "-t", toucher.pid()}), "faults"),
      AboutFaults(1000));
}

TEST_F(HostStat, ATaskIsNotCountedOnACpuThatItNeverRanOn) {
  const std::vector<uint32_t> cpus = OnlineCpus();
  SKIP_IF(cpus.size() < 2, "needs two CPUs");
  const std::string first = std::to_string(cpus[0]);
  Toucher toucher(kPlainUser, {"taskset", "-c", std::to_string(cpus[1])});
  const Args args = {"-e", "faults", "-p", toucher.pid()};
  const Json row =
      OnlyRowOfType(CountSteps(kPlainUser, toucher, "m", args + Args{"-C", first}).out, "counter");
  EXPECT_EQ(row["status"], "not_counted");
  EXPECT_TRUE(row["value"].is_null());
  EXPECT_GT(row["enabled_ns"], 0);

  const Outcome split = CountSteps(kPlainUser, toucher, "m", args + Args{"--per-cpu"});
  EXPECT_THAT(Sum(split, "faults"), AboutFaults(1000));
  for (const Json& cpu : RowsOf(split, "faults")) {
    EXPECT_EQ(cpu["status"], cpu["cpu"] == cpus[1] ? "counted" : "not_counted");
  }
}

TEST_F(HostStat, AnEventThatTheHostLacksIsUnsupportedAndTheRestCount) {
  SKIP_IF(HasHardwareCounters(), "this machine has a PMU");
  const Args args = {"-e", "{cycles,task-clock},no_such_pmu/event=1/", "--", "true"};
  const Outcome outcome = Ctl(kPlainUser, StatJson(args));
  EXPECT_GT(Sum(outcome, "task-clock"), 0);
  for (const char* event : {"cycles:u", "no_such_pmu/event=1/"}) {
    const Json row = RowsOf(outcome, event).at(0);
    EXPECT_EQ(row["status"], "unsupported");
    EXPECT_TRUE(row["value"].is_null());
  }
  EXPECT_THAT(Ctl(kRoot, Args{"stat"} + args).out,
              ContainsRegex("unsupported +cycles +.this host has no hardware counter"));
}

TEST_F(HostStat, TheDefaultSetHasDerivedFiguresAndKeepsTheCommandsStatus) {
  const Outcome outcome = Ctl(kPlainUser, {"stat", "--", "sh", "-c", "exit 7"});
  EXPECT_EQ(outcome.status, 7) << outcome;
  EXPECT_THAT(outcome.out, ContainsRegex("[0-9.]+ ms +task-clock +[0-9.]+ CPUs used"));
  EXPECT_THAT(outcome.out, AllOf(HasSubstr("page-faults"), HasSubstr("instructions:u"),
                                 HasSubstr(" s elapsed")));
}

TEST_F(Stat, TracepointsAreCountedExactlyWithinTheScope) {
  const Args command = {"--", Workload("lseek_loop"), "1234"};
  EXPECT_EQ(Sum(Ctl(kPlainUser, StatJson(Args{"-e", "syscalls:sys_enter_lsee*"} + command)),
                "syscalls:sys_enter_lseek"),
            1234);
  const Args kernel = StatJson(Args{"-e", "sched:sched_process_exec"} + command);
  EXPECT_EQ(Sum(Ctl(kRoot, kernel), "sched:sched_process_exec"), 1);
  EXPECT_THAT(Ctl(kPlainUser, kernel).err, HasSubstr("needs scope host"));
}

TEST_F(HostStat, IntervalsAreDeltasAndARecordingPrintsTheSame) {
  Toucher toucher(kPlainUser);
  const std::string recording = temp_.Path("counts.tracer");
  const std::string text = temp_.Path("counts.txt");
  Process stat = StartCtl(kPlainUser, {"stat", "-e", "faults", "-I", "10", "-p", toucher.pid(),
                                       "-o", recording, "-o", text});
  const auto wait_for_more_lines = [&] {
    const size_t lines = Lines(ReadFile(text).value_or("")).size();
    return WaitUntil([&] { return Lines(ReadFile(text).value_or("")).size() > lines + 1; });
  };
  for (int i = 0; i < 3; ++i) {
    ASSERT_TRUE(wait_for_more_lines());
    toucher.Do("m");
  }
  ASSERT_EQ(stat.Stop().status, 0);
  EXPECT_EQ(Tracerctl(kPlainUser, {"report", recording}).out, Contents(text));

  const Outcome json =
      Tracerctl(kPlainUser, {"report", recording, "--format", "json", "--summary"});
  std::vector<Json> rows = RowsOf(json, "faults");
  ASSERT_GE(rows.size(), 7);
  EXPECT_FALSE(rows.back().contains("time_ns"));
  EXPECT_THAT(rows.back()["value"].get<uint64_t>(), AboutFaults(3000));
  EXPECT_EQ(Sum(json, "faults"), 2 * rows.back()["value"].get<uint64_t>());
  EXPECT_LT(rows[0]["time_ns"], rows[1]["time_ns"]);
}

TEST_F(HostStat, RepeatsGiveTheMeanAndTheSpread) {
  const Outcome outcome = Ctl(kPlainUser, StatJson({"-r", "3", "-e", "syscalls:sys_enter_lseek",
                                                    "--", Workload("lseek_loop"), "50"}));
  const Json row = OnlyRowOfType(outcome.out, "counter");
  EXPECT_EQ(row["value"], 50);
  EXPECT_EQ(row["runs"], 3);
  EXPECT_EQ(row["stddev"], 0);
}

TEST_F(HostStat, TheMeansOfTheCpusAddUpToOneRun) {
  const std::vector<uint32_t> cpus = OnlineCpus();
  SKIP_IF(cpus.size() < 2, "needs two CPUs");
  // The first run never leaves one CPU, and the second makes its calls on another.
  const std::string script = fmt::format(
      R"(if [ -e "$0" ]; then exec taskset -c {} "$1" 1000; fi; : >"$0"; exec "$1" 1000)", cpus[1]);
  const std::string event = "syscalls:sys_enter_lseek";
  const Args stat = StatJson({"-r", "2", "--per-cpu", "-e", event, "--", "sh", "-c", script,
                              temp_.Path("ran"), Workload("lseek_loop")});
  const Outcome outcome =
      RunProgram(Args{"taskset", "-c", std::to_string(cpus[0])} + daemon().CtlCommand(stat));
  EXPECT_NEAR(Sum(outcome, event), 1000, 20);
  const Json second = RowsOf(outcome, event).at(1);
  EXPECT_EQ(second["status"], "counted");
  EXPECT_EQ(second["runs"], 2);
}

TEST_F(HostStat, AStandardCsvReaderGetsTheValuesBack) {
  SKIP_WITHOUT_PROGRAM("python3");
  Toucher toucher(kPlainUser);
  const Outcome csv =
      Ctl(kPlainUser, {"stat", "--format", "csv", "--per-thread", "-e",
                       "software/config=2,config1=0/", "-p", toucher.pid(), "--duration", "10ms"});
  const Outcome read = RunProgram(
      {"python3", "-c",
       "import csv, sys\nfor row in csv.DictReader(sys.stdin): print([row['comm'], row['event']])"},
      {.input = csv.out});
  EXPECT_THAT(read.out, HasSubstr(R"(['a,"b"\n) S 1', 'software/config=2,config1=0/'])")) << csv;
}

TEST_F(HostStat, ASessionsCountersArePausedResumedAndReset) {
  Toucher toucher(kPlainUser);
  ASSERT_EQ(Ctl(kPlainUser, {"stat", "-e", "faults", "-p", toucher.pid(), "--detach", "c"}).status,
            0);
  const auto control = [&](const char* action) {
    const Outcome outcome = Ctl(kPlainUser, {"session", action, "c"});
    EXPECT_EQ(outcome.status, 0) << outcome;
  };
  Process reader = StartCtl(kPlainUser, {"session", "attach", "c", "--format", "json"});
  ASSERT_TRUE(reader.WaitForOut(kHeader));
  toucher.Do("t");
  control("clear");
  toucher.Do("m");
  control("pause");
  toucher.Do("tn");
  control("resume");
  toucher.Do("m");
  control("stop");
  EXPECT_THAT(Sum(reader.Wait(), "faults"), AboutFaults(2000));
}

TEST_F(HostStat, TooFewFdsAreRefusedWithTheNumbersAndNothingLeaks) {
  Toucher crowd(kPlainUser, {}, {"95"});
  Toucher other(kPlainUser);
  StartDaemon({.launcher = {"prlimit", "--nofile=512"}});
  Process bystander = StartCtl(kPlainUser, StatJson({"-e", "faults", "-p", other.pid()}));
  ASSERT_TRUE(bystander.WaitForOut(kHeader));
  const auto open_fds = [&] {
    return ListDirectory(fmt::format("/proc/{}/fd", daemon().pid()))->size();
  };
  const size_t before = open_fds();

  // A group cannot be counted from behind the filter, which would need fewer fds.
  const Outcome refused =
      Ctl(kPlainUser, {"stat", "-e", "{faults,cs,migrations,task-clock}", "-p", crowd.pid()});
  EXPECT_EQ(refused.status, 1);
  EXPECT_THAT(refused.err, ContainsRegex("400 needed, .* allowed.*LimitNOFILE, now 512"));
  EXPECT_TRUE(WaitUntil([&] { return open_fds() <= before; }));
  other.Do("m");
  EXPECT_THAT(Sum(bystander.Stop(), "faults"), AboutFaults(1000));
}

TEST_F(HostStat, WrongRequestsGetOneClearMessage) {
  const std::pair<Args, std::string> cases[] = {
      {{"-e", "{cs,faults", "--", "true"}, "at position 11"},
      {{"-e", "page-fault", "--", "true"}, "did you mean page-faults"},
      {{"-e", "cycles:k", "--", "true"}, "needs scope host"},
      {{"-r", "2", "-p", "1"}, "repeats a command"},
      {{"-I", "1", "--", "true"}, "at least 10ms"},
      {{"--per-cpu", "--per-thread", "--", "true"}, "not both"}};
  for (const auto& [args, message] : cases) {
    const Outcome outcome = Ctl(kPlainUser, Args{"stat"} + args);
    EXPECT_NE(outcome.status, 0);
    EXPECT_THAT(outcome.err, HasSubstr(message));
    EXPECT_EQ(outcome.out, "");
  }
}

TEST_F(HostStat, EveryListedCounterCanBeCounted) {
  const Outcome list = Ctl(kPlainUser, {"list", "counters", "--format", "json"});
  Args args = {"stat", "--format", "json"};
  for (const Json& row : ParseJsonLines(list.out)) {
    if (!row.contains("name") || row["kind"] == "model") continue;
    EXPECT_NE(row["description"], "");
    args = args + Args{"-e", row["name"]};
  }
  ASSERT_GT(args.size(), 20) << list;
  const Outcome outcome = Ctl(kPlainUser, args + Args{"--", "true"});
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.out, Not(HasSubstr("unsupported")));
}

TEST_F(GuestStat, ACgroupCountsItsSubtreeAndEndsWithIt) {
  // New cgroups get the perf_event controller only once some controller has been enabled.
  ASSERT_EQ(WriteFile("/sys/fs/cgroup/cgroup.subtree_control", "+pids"), OkStatus());
  const std::string group = "/sys/fs/cgroup/stat-test";
  std::filesystem::create_directories(group + "/child");
  Toucher inside(kRoot);
  Toucher outside(kRoot);
  ASSERT_TRUE(WriteFile(group + "/child/cgroup.procs", inside.pid()).ok());
  Process stat = StartCtl(kRoot, StatJson({"-e", "faults", "-G", "stat-test"}));
  ASSERT_TRUE(stat.WaitForOut(kHeader));
  outside.Do("tt");
  inside.Do("t");
  inside.process().Stop(SIGKILL);
  ASSERT_TRUE(WaitUntil([&] { return rmdir((group + "/child").c_str()) == 0; }));
  ASSERT_TRUE(WaitUntil([&] { return rmdir(group.c_str()) == 0; }));

  EXPECT_THAT(Sum(stat.Wait(), "faults"), AboutFaults(4000));
  const std::string fds = fmt::format("/proc/{}/fd/", daemon().pid());
  EXPECT_TRUE(WaitUntil(
      [&] { return RunProgram({"ls", "-l", fds}).out.find("perf_event") == std::string::npos; }));
}

TEST_F(GuestStat, CountingResumesOnACpuThatComesBack) {
  const std::string online = "/sys/devices/system/cpu/cpu1/online";
  daemon();
  ASSERT_TRUE(WriteFile(online, "0").ok());
  const std::string event = "syscalls:sys_enter_lseek";
  Process stat = StartCtl(kRoot, StatJson({"-e", "{cs," + event + "}", "--per-cpu", "-a"}));
  EXPECT_TRUE(stat.WaitForOut(kHeader));
  for (size_t round = 1; round <= 2; ++round) {
    ASSERT_TRUE(WriteFile(online, "1").ok());
    ASSERT_TRUE(WaitUntil([&] {
      const std::string out = stat.out();
      return (round == 1 ? out.find("cpu_online") != out.npos
                         : out.find("cpu_online") != out.rfind("cpu_online"));
    }));
    RunProgram({"taskset", "-c", "1", Workload("lseek_loop"), "10000"});
    if (round == 1) ASSERT_TRUE(WriteFile(online, "0").ok());
  }
  const Outcome outcome = stat.Stop();
  EXPECT_THAT(outcome.out, AllOf(HasSubstr("CPU 1 went offline"), HasSubstr("after a gap")));
  const Json row = RowsOf(outcome, event).at(1);
  EXPECT_EQ(row["cpu"], 1);
  EXPECT_THAT(row["value"].get<uint64_t>(), AllOf(Ge(20000), Lt(21000)));
}

}  // namespace
}  // namespace tracerd::rig
