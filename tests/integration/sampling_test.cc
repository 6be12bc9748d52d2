// The samples source, through `tracerctl profile`.
#include <sys/stat.h>

#include "lib/base/text.h"
#include "tests/rig/rig.h"
#include "tests/rig/sanitizers.h"

namespace tracerd::rig {
namespace {

using testing::HasSubstr;
using Samples = std::vector<Json>;

// As a whole JSON string, which a path that holds the name is not.
std::string Quoted(std::string_view name) { return fmt::format("\"{}\"", name); }

bool IsUnder(const Json& sample, const std::string& function) {
  return std::ranges::any_of(sample["stack"], [&](const Json& frame) {
    return frame.value("function", Json()) == function;
  });
}

double TimeIn(const Samples& samples, const std::string& function) {
  double time_ns = 0;
  for (const Json& sample : samples) {
    if (function.empty() || IsUnder(sample, function)) time_ns += sample["period"].get<double>();
  }
  return time_ns;
}

double ShareOf(const Samples& samples, const std::string& function) {
  return TimeIn(samples, function) / TimeIn(samples, "");
}

// The spinners that were seen in each process, in time order: "a", "b", "ab"...
std::multiset<std::string> SpinnersByProcess(const Samples& samples) {
  std::map<int, std::string> by_pid;
  for (const Json& sample : samples) {
    const char spinner = IsUnder(sample, "spin_alpha")  ? 'a'
                         : IsUnder(sample, "spin_beta") ? 'b'
                                                        : 0;
    if (spinner != 0 && !by_pid[sample["pid"]].ends_with(spinner)) by_pid[sample["pid"]] += spinner;
  }
  std::multiset<std::string> all;
  for (const auto& [pid, spinners] : by_pid) all.insert(spinners);
  return all;
}

Args ProfileArgs(const Args& more) {
  Args args = {"profile", "--format", "json"};
  args.insert(args.end(), more.begin(), more.end());
  return args;
}

class SamplingTest : public DaemonTest {
 protected:
  Samples Profile(const User& user, const Args& args) {
    last_ = Ctl(user, ProfileArgs(args));
    EXPECT_EQ(last_.status, 0) << last_.err;
    return RowsOfType(last_.out, "sample");
  }
  Samples ProfileScript(const User& user, const std::string& script) {
    // Room enough for the daemon to be kept waiting on a loaded machine.
    return Profile(user, {"-F", "499", "--buffer-size", "16M", "--", "sh", "-c", script});
  }

  // A shell that runs each line that it is given, and has a child that switches all the time.
  static Process StartBusyShell() {
    // On one CPU, neither of the two has to wait out another task's turn.
    const std::string switching = "taskset -c 0 " + Workload("ping_pong") + " 1000000000";
    return Process({"sh", "-c", switching + " & while read line; do eval $line; done"},
                   {.user = kPlainUser, .interactive = true});
  }
  // On a loaded machine the target may not run in the moment for which the daemon watches it.
  void StartBehindTheFilter(std::optional<Process>& profile, const Process& target,
                            const User& user, const std::string& frequency) {
    // The quota must hold two of them, since the one before may not have been released yet.
    const std::string size = sysconf(_SC_NPROCESSORS_ONLN) > 8 ? "2M" : "16M";
    ASSERT_TRUE(WaitUntil([&] {
      profile.emplace(daemon().CtlCommand(ProfileArgs(
                          {"-F", frequency, "--buffer-size", size, "-p", target.pid_text()})),
                      ProcessOptions{.user = user});
      return !profile->WaitForOut("\n") ||
             profile->out().find(R"("attach":"filter")") != std::string::npos;
    }));
  }

  const std::string alpha_ = Workload("named_spin");
  const std::string beta_ = Workload("named_spin_beta");
  const std::string tasks_ = Workload("sampled_tasks");
  Outcome last_;
};

TEST_F(SamplingTest, APlainUserSeesSystemCallsAsOneKernelFrame) {
  const Samples samples =
      Profile(kPlainUser, {"-F", "199", "--", Workload("syscall_spin"), "1000"});
  EXPECT_GT(ShareOf(samples, "[kernel]"), 0.8);
  EXPECT_GT(ShareOf(samples, "read_zeroes"), 0.5);
  EXPECT_THAT(last_.out, testing::Not(testing::ContainsRegex(kKernelAddress)));
}

TEST_F(SamplingTest, RootSeesKernelFramesAboveUserOnes) {
  const Samples samples = Profile(kRoot, {"-F", "199", "--", Workload("syscall_spin"), "500"});
  EXPECT_TRUE(std::ranges::any_of(samples, [](const Json& sample) {
    return IsUnder(sample, "vfs_read") && IsUnder(sample, "read_zeroes") &&
           IsUnder(sample, "_start");
  }));
  EXPECT_EQ(HasHardwareCounters(), last_.err.find("no PMU") == std::string::npos) << last_.err;
}

TEST_F(SamplingTest, DeliveredAndLostAddUpWithTinyBuffers) {
  const Samples samples = Profile(kPlainUser, {"-e", "syscalls:sys_enter_lseek", "--buffer-size",
                                               "4K", "--", Workload("lseek_loop"), "20000"});
  const Json summary = OnlyRowOfType(last_.out, "summary");
  EXPECT_GT(summary["lost"], 0);
  EXPECT_EQ(summary["delivered"], samples.size());
  EXPECT_EQ(samples.size() + summary["lost"].get<size_t>(), 20000);
  EXPECT_THAT(last_.err, HasSubstr("a larger --buffer-size may help"));
}

TEST_F(SamplingTest, NamesFollowRunsExecsAndUnloadedLibraries) {
  const Samples samples = ProfileScript(
      kPlainUser,
      fmt::format("{0} 50; {0} 50 & {1} 50; wait; {1} 50 {0} 50; {2} libraries {3} {4}", alpha_,
                  beta_, tasks_, Workload("libspin_alpha.so"), Workload("libspin_beta.so")));
  EXPECT_EQ(SpinnersByProcess(samples), (std::multiset<std::string>{"a", "a", "b", "ba", "ab"}));
}

TEST_F(SamplingTest, OffCpuTimeIsTheTimeThatEachWaitTook) {
  const Samples samples = Profile(kPlainUser, {"--off-cpu", "--", tasks_, "waits"});
  const auto words = Words(std::string_view(last_.err).substr(last_.err.find("waited")));
  // A timer starts a little before its thread is off the CPU, and by how much depends on the load.
  EXPECT_THAT(TimeIn(samples, "wait_long"),
              testing::AllOf(testing::Gt(150e6), testing::Le(*ParseInteger<int64_t>(words[1]))));
  EXPECT_THAT(TimeIn(samples, "wait_short"),
              testing::AllOf(testing::Gt(0), testing::Le(*ParseInteger<int64_t>(words[2]))));
  EXPECT_THAT(last_.out, testing::Not(testing::ContainsRegex(kKernelAddress)));
}

using HostSamplingTest = SamplingTest;

TEST_F(HostSamplingTest, APlainUserSeesAKnownSplit) {
  const Samples samples = Profile(kPlainUser, {"--", Workload("split_spin"), "2000"});
  // The split is that of main. Exec and the loader take more of the run under emulation.
  const double in_main = ShareOf(samples, "main");
  EXPECT_GT(in_main, InGuest() ? 0.75 : 0.95);
  EXPECT_NEAR(ShareOf(samples, "spin_heavy") / in_main, 0.75, 0.05);
  EXPECT_NEAR(ShareOf(samples, "spin_light") / in_main, 0.25, 0.05);
  EXPECT_TRUE(std::ranges::is_sorted(samples, {}, [](const Json& s) { return s["time_ns"]; }));
}

TEST_F(HostSamplingTest, EveryOneOfManyShortRunsIsNamed) {
  const Samples samples = ProfileScript(
      kPlainUser, fmt::format("for i in $(seq 100); do {} 20; {} 20; done", alpha_, beta_));
  for (const Json& sample : samples) {
    ASSERT_FALSE(IsUnder(sample, sample["comm"] == "named_spin" ? "spin_beta" : "spin_alpha"));
  }
  EXPECT_EQ(SpinnersByProcess(samples).count("a"), 100);
  EXPECT_EQ(SpinnersByProcess(samples).count("b"), 100);
}

TEST_F(HostSamplingTest, ATargetThatSwitchesOftenKeepsItsShortRunsAndShowsNoStranger) {
  const std::string unreadable = temp_.Copy(beta_, "unreadable", 0711);
  for (const User& user : {kPlainUser, kRoot}) {
    Process shell = StartBusyShell();
    std::optional<Process> profile;
    ASSERT_NO_FATAL_FAILURE(StartBehindTheFilter(profile, shell, user, "199"));
    for (const User& stranger : {kOtherUser, kPlainUser}) RunProgram(stranger, {beta_, "100"});
    shell.Write(
        fmt::format("{} 200; for i in $(seq 20); do {} 30; done; echo done\n", unreadable, alpha_));
    ASSERT_TRUE(shell.WaitForOut("done"));
    ASSERT_TRUE(profile->WaitForOut(R"("comm":"pong")"));
    const Outcome outcome = profile->Stop();
    EXPECT_THAT(outcome.out, testing::Not(HasSubstr("spin_beta")));
    // The kernel reports none of its mappings, so it could be given only the shell's names.
    const Samples samples = RowsOfType(outcome.out, "sample");
    EXPECT_LT(
        std::ranges::count(samples, "unreadable", [](const Json& row) { return row["comm"]; }), 10);
    // A clock on the CPU can tick in other tasks' turns, and so miss a run.
    EXPECT_GE(SpinnersByProcess(samples).count("a"), 15);
  }
}

TEST_F(HostSamplingTest, FdsAndMemoryLevelOffUnderEndlessDistinctPrograms) {
  SKIP_IF(InGuest(), "a thousand programs take too long under emulation");
  StartDaemon({.config = "symbol_cache = \"32M\"\n"});
  for (int i = 0; i < 1000; ++i) temp_.Copy(alpha_, fmt::format("{}/{}", i / 500, i));
  // Each half ends in a function of its own. Without stack copies the queue stays small.
  const std::string script = fmt::format(
      "for p in {0}/0/*; do $p 3; done; {1} 100; read go; for p in {0}/1/*; do $p 3; "
      "done; {2} 100; read go",
      temp_.path(), beta_, Workload("split_spin"));
  Process profile(
      daemon().CtlCommand(ProfileArgs({"--call-graph", "fp", "--", "sh", "-c", script})),
      {.user = kPlainUser, .interactive = true});
  const std::string proc = fmt::format("/proc/{}/", daemon().pid());
  const auto resident_bytes = [&] {
    return *ParseInteger<int64_t>(Words(Contents(proc + "statm"))[1]) * getpagesize();
  };
  ASSERT_TRUE(profile.WaitForOut(Quoted("spin_beta")));
  const int64_t halfway_bytes = resident_bytes();
  profile.Write("\n");
  ASSERT_TRUE(profile.WaitForOut(Quoted("spin_heavy")));
  if (!DaemonIsSanitized()) EXPECT_LT(resident_bytes() - halfway_bytes, 32 << 20);
  EXPECT_LT(ListDirectory(proc + "fd")->size(), 350 + 4 * std::thread::hardware_concurrency());
}

TEST_F(HostSamplingTest, OnlyTheChosenCpusAreSampled) {
  SKIP_IF(RunProgram({"taskset", "-c", "1", "true"}).status != 0, "there is no CPU 1");
  const std::string script = fmt::format("taskset -c 0 {} 100; taskset -c 1 {} 100", alpha_, beta_);
  const Samples samples = Profile(kPlainUser, {"-C", "1", "--", "sh", "-c", script});
  EXPECT_EQ(SpinnersByProcess(samples), std::multiset<std::string>{"b"});
}

TEST_F(HostSamplingTest, ASetUidChildIsNotFollowedAndANoteSaysSo) {
  const std::string privileged = temp_.Copy(beta_, "privileged", 04755);
  Process profile = StartCtl(
      kPlainUser,
      ProfileArgs({"--", "sh", "-c", fmt::format("{} 100000 & {} 100000", privileged, alpha_)}));
  // Which of two notes it is depends on whether the daemon looks before the exec has finished.
  ASSERT_TRUE(profile.WaitForErr("set-uid"));
  ASSERT_TRUE(profile.WaitForOut(Quoted("spin_alpha")));
  EXPECT_THAT(profile.out(), testing::Not(HasSubstr(Quoted("spin_beta"))));
}

TEST_F(HostSamplingTest, APeriodIsTheNumberOfEventsInEachSample) {
  const Samples samples = Profile(
      kPlainUser, {"-e", "page-faults", "-c", "100", "--", Workload("touch_pages"), "10000"});
  ASSERT_THAT(samples.size(), testing::AllOf(testing::Ge(90), testing::Le(110)));
  EXPECT_EQ(samples[0]["period"], 100);
  EXPECT_EQ(samples[0]["event"], "page-faults");
}

TEST_F(HostSamplingTest, NamesComeFromTheFileThatIsReallyMapped) {
  const std::string outside = temp_.Copy(beta_, "private/spin");
  const std::string script = fmt::format("mount -t tmpfs none {0} && cp {1} {2} && exec {2} 100000",
                                         temp_.Path("private"), alpha_, outside);
  Process profile = StartCtl(kRoot, ProfileArgs({"--", "unshare", "-m", "sh", "-c", script}));
  ASSERT_TRUE(profile.WaitForOut(Quoted("spin_alpha")));
  EXPECT_THAT(profile.Stop().out, testing::Not(HasSubstr("spin_beta")));
}

TEST_F(HostSamplingTest, ADeletedProgramKeepsItsNames) {
  const std::string path = temp_.Copy(alpha_, "spin");
  Process process({path, "100000"}, {.user = kPlainUser});
  ASSERT_EQ(rename(temp_.Copy(beta_, "next").c_str(), path.c_str()), 0);
  Process profile = StartCtl(kPlainUser, ProfileArgs({"-t", process.pid_text()}));
  ASSERT_TRUE(profile.WaitForOut(Quoted("spin_alpha")));
  EXPECT_THAT(profile.Stop().out, testing::Not(HasSubstr("spin_beta")));
}

TEST_F(HostSamplingTest, ThreadNamesAreExact) {
  const Samples samples =
      Profile(kPlainUser, {"--", tasks_, "names", "[a 0]", "x) S 1", "two\nlines"});
  std::set<std::string> names;
  std::set<int> pids;
  for (const Json& sample : samples) {
    if (IsUnder(sample, "spin")) names.insert(sample["comm"]);
    pids.insert(sample["pid"].get<int>());
  }
  EXPECT_EQ(names, (std::set<std::string>{"[a 0]", "x) S 1", "two\nlines"}));
  EXPECT_EQ(pids.size(), 1);
}

TEST_F(HostSamplingTest, OffCpuShowsAThreadThatNeverWakes) {
  Process process({tasks_, "stuck"}, {.user = kPlainUser, .interactive = true});
  ASSERT_TRUE(process.WaitForOut("stuck"));
  const std::string call = fmt::format("/proc/{}/syscall", process.pid());
  ASSERT_TRUE(WaitUntil([&] { return Contents(call).find(" 0x0 ") <= 2; }));
  const Samples samples =
      Profile(kPlainUser, {"--off-cpu", "--duration", "200ms", "-p", process.pid_text()});
  ASSERT_EQ(samples.size(), 1);
  EXPECT_GT(TimeIn(samples, "wait_forever"), 100e6);
}

TEST_F(HostSamplingTest, OffCpuTimeLeavesOutAPause) {
  Process process({tasks_, "stuck"}, {.user = kPlainUser, .interactive = true});
  ASSERT_TRUE(process.WaitForOut("stuck"));
  const std::string call = fmt::format("/proc/{}/syscall", process.pid());
  ASSERT_TRUE(WaitUntil([&] { return Contents(call).find(" 0x0 ") <= 2; }));
  const Args steps[] = {{"profile", "--off-cpu", "--detach", "waits", "-p", process.pid_text()},
                        {"session", "pause", "waits"},
                        {"session", "resume", "waits"}};
  for (const Args& step : steps) ASSERT_EQ(Ctl(kPlainUser, step).status, 0);
  Process watcher = StartCtl(kPlainUser, {"session", "attach", "waits", "--format", "json"});
  ASSERT_TRUE(watcher.WaitForOut(Quoted("header")));
  ASSERT_EQ(Ctl(kPlainUser, {"session", "stop", "waits"}).status, 0);

  const Samples samples = RowsOfType(watcher.Wait().out, "sample");
  ASSERT_EQ(samples.size(), 2);
  EXPECT_GT(samples[1]["time_ns"].get<uint64_t>() - samples[1]["period"].get<uint64_t>(),
            samples[0]["time_ns"].get<uint64_t>());
}

TEST_F(HostSamplingTest, BadRequestsSayWhatIsWrong) {
  const std::pair<Args, std::string> cases[] = {
      {{"-e", "cpu-clok"}, "cpu-clock"},       {{"--stack-size", "1M"}, "at most 64 KiB"},
      {{"--off-cpu", "-F", "99"}, "takes no"}, {{"--off-cpu", "-C", "0"}, "any CPU"},
      {{"-e", "sched:sched_switch"}, "scope"}, {{"--buffer-size", "1G"}, "limits.own.buffer"},
  };
  for (auto [args, message] : cases) {
    args.insert(args.end(), {"--", "true"});
    const Outcome outcome = Ctl(kPlainUser, ProfileArgs(args));
    EXPECT_NE(outcome.status, 0);
    EXPECT_THAT(outcome.err, HasSubstr(message));
  }
}

class HostWholeStacksTest : public SamplingTest {
 protected:
  // The stacks are too many and too deep to parse as JSON.
  void ExpectWholeStacks(Args command, const std::string& comm) {
    command.insert(command.begin(), {"profile", "--format", "folded", "--"});
    const Outcome outcome = Ctl(kPlainUser, command);
    ASSERT_EQ(outcome.status, 0) << outcome.err;
    double all = 0, whole = 0;
    for (const std::string_view line : Lines(outcome.out)) {
      const uint64_t count = ParseInteger<uint64_t>(line.substr(line.rfind(' ') + 1)).value();
      all += count;
      if (line.find("[truncated]") == std::string::npos) whole += count;
    }
    EXPECT_THAT(outcome.out, HasSubstr(comm + ";_start;"));
    EXPECT_GE(whole / all, 0.99) << outcome.err;
  }
};

TEST_F(HostWholeStacksTest, OfTheCompiler) {
  SKIP_WITHOUT_PROGRAM("g++");
  const std::string source =
      temp_.Copy(SourcePath("tests/data/heavy_compile.txt"), "heavy.cc", 0644);
  ExpectWholeStacks({"g++", "-O2", "-c", source, "-o", temp_.Path("heavy.o")}, "cc1plus");
}

TEST_F(HostWholeStacksTest, OfPython) {
  SKIP_UNLESS(access("/usr/bin/python3", X_OK) == 0, "python3 is not installed");
  ExpectWholeStacks({"/usr/bin/python3", "-c",
                     "import json, re, time, zlib\n"
                     "while time.process_time() < 2:\n"
                     "  text = json.dumps([{'n': n, 's': str(n) * 9} for n in range(9999)])\n"
                     "  zlib.compress(re.sub('[0-4]+', 'x', text).encode())\n"
                     "  sorted(json.loads(text), key=lambda row: row['s'])\n"},
                    "python3");
}

// Sets a file under /proc or /sys for the length of a test.
class Setting {
 public:
  Setting(std::string path, std::string_view value)
      : path_(std::move(path)), was_(Contents(path_)) {
    EXPECT_EQ(WriteFile(path_, value), OkStatus());
  }
  ~Setting() { EXPECT_EQ(WriteFile(path_, was_), OkStatus()); }

 private:
  std::string path_;
  std::string was_;
};

using GuestSamplingTest = SamplingTest;
constexpr char kCpu1Online[] = "/sys/devices/system/cpu/cpu1/online";

TEST_F(GuestSamplingTest, TheWholeHostWithNamesForAProcessThatWasRunning) {
  Process process({alpha_, "100000"}, {.user = kOtherUser});
  Process profile = StartCtl(TracerMember(), ProfileArgs({"-F", "49", "-a"}));
  ASSERT_TRUE(profile.WaitForOut(Quoted("spin_alpha")));
  for (const Json& sample : RowsOfType(profile.Stop().out, "sample")) {
    if (IsUnder(sample, "spin_alpha")) EXPECT_EQ(sample["comm"], "named_spin");
  }
}

TEST_F(GuestSamplingTest, AnIdleCpuIsNoCpuTime) {
  // While the spinner has one CPU, the other has next to nothing to do.
  const Samples samples = Profile(kRoot, {"-F", "49", "-a", "--", alpha_, "1000"});
  EXPECT_GT(TimeIn(samples, "spin_alpha"), 0);
  for (const Json& sample : samples) {
    if (sample["tid"] != 0) continue;
    // A task that has been reaped, and is still on its way out, has no id either.
    if (IsUnder(sample, "do_exit")) continue;
    EXPECT_EQ(sample["comm"], "[interrupts]");
    EXPECT_TRUE(IsUnder(sample, "handle_softirqs") || IsUnder(sample, "__do_softirq")) << sample;
  }
}

TEST_F(GuestSamplingTest, ACgroupTakesInItsSubtreeAndNothingElse) {
  // New cgroups get the perf_event controller only once some controller has been enabled.
  ASSERT_EQ(WriteFile("/sys/fs/cgroup/cgroup.subtree_control", "+pids"), OkStatus());
  const std::string group = "/sys/fs/cgroup/sampled";
  ASSERT_EQ(mkdir(group.c_str(), 0755) + mkdir((group + "/child").c_str(), 0755), 0);
  {
    Process outside({beta_, "100000"});
    Process inside({alpha_, "100000"});
    ASSERT_EQ(WriteFile(group + "/child/cgroup.procs", inside.pid_text()), OkStatus());
    Process profile = StartCtl(kRoot, ProfileArgs({"-F", "49", "-G", "sampled"}));
    ASSERT_TRUE(profile.WaitForOut(Quoted("spin_alpha")));
    EXPECT_THAT(profile.Stop().out, testing::Not(HasSubstr("spin_beta")));
  }
  EXPECT_EQ(rmdir((group + "/child").c_str()) + rmdir(group.c_str()), 0);
}

TEST_F(GuestSamplingTest, FollowsACpuThatComesAndGoes) {
  const Setting offline(kCpu1Online, "0");
  Process profile = StartCtl(kRoot, ProfileArgs({"-F", "49", "-a"}));
  ASSERT_TRUE(profile.WaitForOut(Quoted("sample")));
  for (const auto& [program, function] : {std::pair(alpha_, "spin_alpha"), {beta_, "spin_beta"}}) {
    const size_t seen = profile.err().size();
    ASSERT_EQ(WriteFile(kCpu1Online, "0"), OkStatus());
    ASSERT_EQ(WriteFile(kCpu1Online, "1"), OkStatus());
    ASSERT_TRUE(WaitUntil(
        [&] { return profile.err().find("CPU 1 came online", seen) != std::string::npos; }));
    const Process spinner({"taskset", "-c", "1", program, "100000"});
    ASSERT_TRUE(profile.WaitForOut(Quoted(function)));
  }
  const Outcome outcome = profile.Stop();
  EXPECT_THAT(outcome.err, HasSubstr("CPU 1 went offline"));
  EXPECT_TRUE(std::ranges::any_of(RowsOfType(outcome.out, "lost"),
                                  [](const Json& loss) { return loss["count"].is_null(); }));
}

TEST_F(GuestSamplingTest, ATaskIsSampledOnACpuThatWasOfflineAtTheStart) {
  const Setting offline(kCpu1Online, "0");
  const Samples samples =
      ProfileScript(kRoot, fmt::format("echo 1 > {}; taskset -c 1 {} 100", kCpu1Online, alpha_));
  EXPECT_TRUE(std::ranges::any_of(samples, [](const Json& sample) {
    return sample["cpu"] == 1 && IsUnder(sample, "spin_alpha");
  }));
}

using ReleaseGuestSampling = SamplingTest;

TEST_F(ReleaseGuestSampling, ATargetThatSwitchesOftenIsFollowedToACpuThatComesBack) {
  Process shell = StartBusyShell();
  std::optional<Process> profile;
  // The target must switch more often than all CPUs' clocks tick, and 32 emulated CPUs are slow.
  ASSERT_NO_FATAL_FAILURE(StartBehindTheFilter(profile, shell, kPlainUser, "19"));
  ASSERT_EQ(WriteFile(kCpu1Online, "0"), OkStatus());
  ASSERT_EQ(WriteFile(kCpu1Online, "1"), OkStatus());
  ASSERT_TRUE(profile->WaitForErr("CPU 1 came online, and is recorded"));
  shell.Write(fmt::format("taskset -c 1 {} 100000\n", alpha_));
  EXPECT_TRUE(profile->WaitForOut(Quoted("spin_alpha")));
}

TEST_F(GuestSamplingTest, TheRateIsClampedToWhatTheKernelAllowsNow) {
  daemon();
  const Setting rate("/proc/sys/kernel/perf_event_max_sample_rate", "500");
  const Samples samples = Profile(kPlainUser, {"-F", "999", "--", alpha_, "100"});
  EXPECT_THAT(last_.err, HasSubstr("at 500 Hz, not 999 Hz"));
  EXPECT_EQ(samples.at(0)["period"], 2'000'000);

  const Samples at_most = Profile(kPlainUser, {"-F", "max", "--", alpha_, "100"});
  EXPECT_THAT(last_.err, HasSubstr("at 500 Hz: the kernel allows no more"));
  EXPECT_EQ(at_most.at(0)["period"], 2'000'000);
  EXPECT_THAT(Ctl(kPlainUser, {"mem", "--method", "timer", "-F", "max", "--", alpha_, "100"}).out,
              HasSubstr(", 500 Hz."));
}

TEST_F(GuestSamplingTest, BuffersShrinkToTheLimitOnLockedMemory) {
  SKIP_UNLESS(KernelAtLeast(5, 11), "before Linux 5.11, libbpf lifts the limit");
  const std::string socket = temp_.Path("limited.sock");
  Process limited({"prlimit", "--memlock=65536", "setpriv", "--bounding-set=-ipc_lock",
                   Binary("tracerd"), "--socket", socket});
  ASSERT_TRUE(WaitUntil(
      [&] { return Tracerctl(kRoot, {"--socket", socket, "session", "list"}).status == 0; }));
  const Outcome outcome = Tracerctl(kRoot, {"--socket", socket, "profile", "--buffer-size", "4M",
                                            "-F", "49", "--", alpha_, "300"});
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.err, HasSubstr("locked memory"));
  EXPECT_THAT(outcome.out, HasSubstr("spin_alpha"));
  EXPECT_EQ(limited.Stop(SIGTERM).status, 0);
}

}  // namespace
}  // namespace tracerd::rig
