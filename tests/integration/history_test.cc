// The history on disk, through the real daemon and `tracerctl history`.
#include <sys/statvfs.h>

#include <filesystem>
#include <random>
#include <thread>

#include "lib/base/clock.h"
#include "lib/base/units.h"
#include "tests/support/cgroup_tree.h"
#include "tests/support/folded_profile.h"
#include "tests/support/remote.h"
#include "tests/support/sessions.h"

namespace tracerd::rig {
namespace {

namespace fs = std::filesystem;
using ::testing::HasSubstr;
using ::testing::Not;

uint64_t WallNs() { return ClockNs(CLOCK_REALTIME); }
std::string At(uint64_t wall_ns) {
  return fmt::format("@{}.{:09}", wall_ns / kSecond, wall_ns % kSecond);
}

class HistoryTest : public testing::Test {
 protected:
  // It is kept to the test's own cgroups. history_turns.sh keeps a whole guest.
  std::string Config(const std::string& keys = "frequency = 499",
                     const std::string& rest = "") const {
    return fmt::format(
        "state_directory = '{}'\n{}\n[history]\nenabled = true\n{}\ntarget.cgroup = '{}'\n", state_,
        rest, keys, tree_.Make(""));
  }

  void Start(DaemonOptions options) {
    daemon_.emplace(std::move(options));
    AwaitRecording();
  }
  void AwaitRecording() { ASSERT_TRUE(daemon_->process().WaitForErr("is listening")); }

  Outcome History(const Args& args, const User& user = kRoot) const {
    return daemon_->Ctl(user, Args{"history"} + args);
  }
  std::string Overview(const Args& args = {}) const {
    return History(Args{"--format", "json"} + args).out;
  }
  Json Held(const Args& args = {}) const { return OnlyRowOfType(Overview(args), "history"); }

  // Until all that has happened is on disk.
  void AwaitDisk() const {
    const uint64_t now_ns = WallNs();
    ASSERT_TRUE(WaitUntil([&] { return Held()["until_ns"] > now_ns + 2 * kSecond; }));
  }
  // Quicker than that: a daemon that stops writes all that it has.
  void Restart() {
    daemon_->Stop();
    daemon_->Start();
    AwaitRecording();
  }

  void RunIn(const std::string& unit, const Args& command, const User& user = kRoot) const {
    const Outcome outcome = RunProgram(tree_.In(unit, command, user));
    EXPECT_EQ(outcome.status, 0) << outcome;
  }
  // Every process has long and random words, so that a limit is soon reached.
  Process StartChurn() const {
    return Process(tree_.In(
        "churn.service",
        {"sh", "-c",
         "while :; do /bin/true $(head -c 2000 /dev/urandom | base64); sleep 0.01; done"}));
  }
  FoldedProfile Folded(const Args& args, const User& user = kRoot) const {
    return FoldedProfile(History(Args{"--format", "folded"} + args, user));
  }
  static int SamplesWith(const FoldedProfile& profile, std::string_view text) {
    int samples = 0;
    for (const auto& [stack, count] : profile.counts)
      samples += stack.find(text) == stack.npos ? 0 : count;
    return samples;
  }

  TempDir temp_;
  const std::string state_ = temp_.Path("state");
  CgroupTree tree_;
  std::optional<Daemon> daemon_;
};
using HostHistory = HistoryTest;
using GuestHistory = HistoryTest;
using ReleaseHistory = HistoryTest;

TEST_F(HostHistory, AnswersForAWindowWithEveryTargetViewAndFormat) {
  Start({.config = Config("frequency = 499\npublish_profile = true",
                          "http.listen = '127.0.0.1:0'\naccess.metrics = 'root'")});
  const std::string gone = temp_.Copy(Workload("named_spin"), "gone");
  // It lives on, so that the daemon has the time to read its file.
  Process first(tree_.In("first.service", {gone, "100000000"}));
  ASSERT_TRUE(WaitUntil([&] {
    return History({"--since", "-1h", "--format", "folded"}).out.find("spin_alpha") !=
           std::string::npos;
  }));
  first.Stop(SIGKILL);
  fs::remove(gone);
  const uint64_t between_ns = (WallNs() / kSecond + 1) * kSecond;
  ASSERT_TRUE(WaitUntil([&] { return WallNs() > between_ns + 50 * kMillisecond; }));
  RunIn("second.service", {Workload("named_spin_beta"), "1000"});
  Restart();

  const Args all = {"--since", "-1h"};
  const auto only = [&](const Args& args) {
    const FoldedProfile profile = Folded(args);
    return std::string(SamplesWith(profile, "main;spin_alpha") > 0 ? "alpha" : "") +
           (SamplesWith(profile, "main;spin_beta") > 0 ? "beta" : "");
  };
  EXPECT_EQ(only(all), "alphabeta");
  EXPECT_EQ(only({"--until", At(between_ns)}), "alpha");
  EXPECT_EQ(only({"--since", At(between_ns)}), "beta");
  EXPECT_EQ(only({"--unit", "second"}), "beta");
  EXPECT_EQ(only({"--name", "gon*"}), "alpha");
  EXPECT_EQ(only({"-G", tree_.Make("first.service")}), "alpha");
  EXPECT_EQ(only({"-p", first.pid_text()}), "alpha");
  EXPECT_EQ(only({"-p", std::to_string(getpid())}), "alphabeta");
  EXPECT_EQ(only({"-p", std::to_string(getpid()), "--no-children"}), "");

  for (const auto& [args, text] : std::vector<std::pair<Args, std::string>>{
           {{"--view", "tree"}, "spin_alpha"},
           {{"--view", "callers"}, "spin_beta"},
           {{"--view", "images"}, "gone"},
           {{"--view", "threads"}, first.pid_text()},
           {{"--view", "samples"}, "spin_beta"},
           {{"--by", "unit"}, "second.service"},
           {{"--by", "process"}, first.pid_text()},
           {{"--format", "json"}, R"("unit":"first.service")"},
           {{"--format", "svg"}, "spin_beta"},
           {{"--format", "perf-script"}, "spin_beta"},
           {{"--show", "usage"}, "first.service"},
           {{"--show", "events"}, "named_spin_beta 1000"},
           {{"--show", "overview"}, "the daemon was not running"}}) {
    // The restart is a gap only once something follows it.
    EXPECT_TRUE(WaitUntil([&] { return History(all + args).out.find(text) != std::string::npos; }))
        << History(all + args);
  }
  EXPECT_THAT(History({}).out, HasSubstr("next: tracerctl history --since"));

  const std::string cut = temp_.Path("cut.tracer");
  ASSERT_EQ(History({"--unit", "second", "-o", cut}).status, 0);
  EXPECT_EQ(FoldedProfile(Tracerctl(kRoot, {"report", cut, "--format", "folded"})).counts,
            Folded({"--unit", "second"}).counts);
  EXPECT_THAT(Tracerctl(kRoot, {"annotate", cut, "--asm"}).err, HasSubstr("not instructions"));
  EXPECT_EQ(Tracerctl(kRoot, {"report", cut, "--format", "csv"}).status, 0);
  const Outcome usage =
      Tracerctl(kRoot, {"report", cut, "--view", "workloads", "--format", "json"});
  const Json workload = OnlyRowOfType(usage.out, "workload_usage");
  EXPECT_EQ(workload["workload"], "second.service");

  // A sample's time is the start of its second.
  const uint64_t earlier_ns = between_ns - Held()["since_ns"].get<uint64_t>() / kSecond * kSecond;
  ASSERT_TRUE(WaitUntil([&] { return Held()["until_ns"] >= between_ns + earlier_ns; }));
  const Outcome changes =
      History({"--since", At(between_ns), "--until", "+" + ExactDuration(earlier_ns), "--compare",
               ExactDuration(earlier_ns)});
  EXPECT_THAT(changes.out, testing::ContainsRegex("\\(new\\).*spin_beta")) << changes;
  EXPECT_THAT(changes.out, testing::ContainsRegex("\\(gone\\).*spin_alpha")) << changes;

  const std::string url = AddressOf(*daemon_, "HTTP") + "/debug/pprof/profile?since=";
  const auto get = [&](const std::string& query, const std::string& filter) {
    return RunProgram({"sh", "-c", "curl -sS --noproxy '*' \"$0\" | " + filter, url + query}).out;
  };
  const std::string past = get(std::to_string(between_ns / kSecond), "gunzip");
  EXPECT_THAT(past, HasSubstr("spin_beta"));
  EXPECT_THAT(past, Not(HasSubstr("spin_alpha")));
  EXPECT_THAT(get("soon", "cat"), HasSubstr("since is seconds"));

  const Outcome none = History({"--since", "-3h", "--until", "-2h"});
  EXPECT_EQ(none.status, 1);
  EXPECT_THAT(none.err, HasSubstr("no data for that time"));
  EXPECT_FALSE(fs::exists(state_ + "/recordings"));
}

TEST_F(HostHistory, APlainUserGetsOnlyWhatPassedThePtraceRule) {
  struct statvfs mount{};
  statvfs(temp_.path().c_str(), &mount);
  SKIP_IF(mount.f_flag & ST_NOSUID, "the temporary folder is mounted nosuid");
  Start({.config = Config("frequency = 99")});
  const std::string spin = Workload("named_spin");
  const auto copy = [&](const char* name, mode_t mode) { return temp_.Copy(spin, name, mode); };
  // They share a unit, and the last three share a pid.
  RunIn("job.service", {copy("secret_other", 0755), "300"}, kOtherUser);
  RunIn("job.service",
        {copy("mine", 0755), "300", copy("secret_set_uid", 04755), "300",
         copy("secret_unread", 0711), "300"},
        kPlainUser);
  Restart();

  for (const Args& args : {Args{"--view", "samples"}, {"--unit", "job", "--format", "json"}}) {
    const Outcome own = History(args, kPlainUser);
    EXPECT_THAT(own.out, HasSubstr("mine")) << own;
    EXPECT_THAT(own.out + own.err, Not(HasSubstr("secret")));
    EXPECT_THAT(own.out, Not(testing::ContainsRegex("ffff[0-9a-f]{12}")));
    for (const char* name : {"secret_other", "secret_set_uid", "secret_unread"}) {
      EXPECT_THAT(History(args).out, HasSubstr(name));
    }
  }
  std::vector<std::string> events;
  for (const Json& row :
       ParseJsonLines(History({"--show", "events", "--format", "json"}, kOtherUser).out)) {
    if (row.contains("comm")) events.push_back(row["comm"]);
  }
  EXPECT_THAT(events, testing::ElementsAre("secret_other", "secret_other"));
}

TEST_F(HostHistory, AnyStandingSessionCanBeKeptOnDisk) {
  GatedWorkload target(kPlainUser, "lseek_loop", {"1000"});
  Start({.config = fmt::format("state_directory = '{}'\n[[sessions]]\nname = 'seeks'\n"
                               "history.enabled = true\ntarget.pids = {}\n"
                               "sources.events.select.name = '{}'\n",
                               state_, target.pid(), kLseek)});
  target.RunToEnd();
  Restart();
  EXPECT_EQ(Offsets(History({"--session", "seeks", "--since", "-1h", "--format", "json"}).out),
            Range(0, 1000));
  EXPECT_THAT(Held({"--session", "seeks"})["trouble"].get<std::string>(),
              HasSubstr("cannot start"));
  EXPECT_THAT(History({"--session", "seeks"}, kPlainUser).err, HasSubstr("scope"));
  EXPECT_THAT(History({}).err, HasSubstr("`enabled = true` under [history]"));
  const std::string spec =
      temp_.Write("kept.toml", "history.enabled = true\nsources.counters = {}");
  EXPECT_THAT(daemon_->Ctl(kRoot, {"run", spec, "--", "true"}).err,
              HasSubstr("only a standing session"));
}

TEST_F(HostHistory, TheLastRowsOfAUnitThatStaysDownAreWritten) {
  Process unit(tree_.In("brief.service", {"sh", "-c", "echo ready; read _; exec /bin/true last"}),
               {.interactive = true});
  ASSERT_TRUE(unit.WaitForOut("ready"));
  Start(
      {.config = fmt::format(
           "state_directory = '{}'\n[history]\nenabled = true\ntarget.unit = 'brief'\n", state_)});
  unit.CloseInput();
  unit.Wait();
  tree_.Remove("brief.service");
  EXPECT_TRUE(WaitUntil([&] {
    return History({"--show", "events", "--format", "json"}).out.find(R"("exit")") !=
           std::string::npos;
  }));
}

TEST_F(GuestHistory, StacksOomKillsAndOwnersOutlastACrash) {
  Start({.config = Config("")});
  const std::string group = tree_.Make("hungry.service");
  for (const std::string& folder : {std::string("/sys/fs/cgroup"), tree_.Make("")}) {
    ASSERT_EQ(WriteFile(folder + "/cgroup.subtree_control", "+memory"), OkStatus());
  }
  ASSERT_EQ(WriteFile(group + "/memory.max", "16M"), OkStatus());
  // It moves there once it has started, or reading its own files would thrash.
  GatedWorkload victim(kOtherUser, "watched", {"oom"});
  ASSERT_EQ(WriteFile(group + "/cgroup.procs", victim.pid_text()), OkStatus());
  victim.CloseInput();
  EXPECT_EQ(victim.Wait().status, 128 + SIGKILL);
  RunIn("job.service", {"/bin/sh", "-c", "exec " + temp_.Copy("/bin/true", "secret", 0711)},
        kPlainUser);
  const Process spinning(tree_.In("spin.service", {Workload("named_spin"), "100000000"}));
  ASSERT_TRUE(WaitUntil([&] {
    return History({"--unit", "spin", "--format", "folded"}).out.find("spin_alpha") !=
               std::string::npos &&
           !RowsOfType(Overview(), "history_event").empty() &&
           History({"--show", "events", "--format", "json"}).out.find(R"("comm":"secret")") !=
               std::string::npos;
  }));
  daemon_->Crash();
  daemon_->Start();
  EXPECT_GT(SamplesWith(Folded({"--unit", "spin"}), "main;spin_alpha"), 0);
  const Json kill = RowsOfType(Overview(), "history_event").at(0);
  EXPECT_EQ(kill["comm"], "watched");
  EXPECT_EQ(kill["group"], "hungry.service");
  // She could trace the shell, but not the program that it became, which she cannot read.
  const std::string own = History({"--show", "events", "--format", "json"}, kPlainUser).out;
  EXPECT_THAT(own, HasSubstr(R"("comm":"sh")"));
  EXPECT_THAT(own, Not(HasSubstr(R"("comm":"secret")")));
  EXPECT_THAT(own, Not(HasSubstr("watched")));
}

TEST_F(ReleaseHistory, AJitMapThatIsWrittenAtTheExitNamesEarlierSamples) {
  Start({.config = Config()});
  Process jit(tree_.In("jit.service", {Workload("hard_stacks_fp"), "late_map", "4000"}));
  const std::string map = fmt::format("/tmp/perf-{}.map", jit.pid());
  jit.Wait();
  AwaitDisk();
  AwaitDisk();
  fs::remove(map);
  const FoldedProfile profile = Folded({"--unit", "jit"});
  EXPECT_GT(SamplesWith(profile, "Counter.Down()"), 0) << profile;
  EXPECT_EQ(SamplesWith(profile, "[JIT code at"), 0) << profile;
}

TEST_F(ReleaseHistory, UsageAgreesWithTheKernelsOwnAccounts) {
  Start({.config = Config("")});
  // A unit's account is read only while it has a process.
  const Process stays(tree_.In("job.service", {"sleep", "1000"}));
  AwaitDisk();
  const std::string file = fmt::format("/var/tmp/tracerd-history-test.{}", getpid());
  RunIn("job.service",
        {"sh", "-c", "dd if=/dev/zero of=$0 bs=1M count=20 conv=fsync; rm $0; $1 6000; sleep 6",
         file, Workload("named_spin")});
  AwaitDisk();
  const Json usage = OnlyRowOfType(
      History({"--show", "usage", "--unit", "job", "--format", "json"}).out, "history_usage");
  const std::string stat = Contents(tree_.Make("job.service") + "/cpu.stat");
  EXPECT_NEAR(usage["cpu_ns"].get<double>() / 1000, std::stod(std::string(Words(stat).at(1))),
              100'000);
  EXPECT_NEAR(usage["written_bytes"].get<double>(), 20 * kMiB, kMiB);
  EXPECT_GT(usage["memory_bytes"], 0);
  EXPECT_GE(usage["starts"], 4);
}

TEST_F(ReleaseHistory, AHundredKillsLoseNothingThatWasWrittenAndTheCapHolds) {
  const Process churn = StartChurn();
  Start({.config = Config("frequency = 499\ndisk = '2M'")});
  std::mt19937 random(1);
  uint64_t first_since_ns = 0;
  for (int kill = 0; kill < 100; ++kill) {
    // Some kills come after a sync, and the others while it starts, recovers or fills a file.
    std::this_thread::sleep_for(
        std::chrono::milliseconds(random() % (kill % 8 == 0 ? 10'000 : 600)));
    const Json before = Held();
    const uint64_t until_ns = before["until_ns"];
    const Args window = {"--since",  At(until_ns - 4 * kSecond),
                         "--until",  At(until_ns - 2 * kSecond),
                         "--format", "folded"};
    const std::string written = until_ns == 0 ? "" : History(window).out;
    daemon_->Crash();
    uint64_t bytes = 0;
    for (const auto& file : fs::directory_iterator(state_ + "/history/history"))
      bytes += file.file_size();
    ASSERT_LE(bytes, 2 * kMiB);
    daemon_->Start();
    AwaitRecording();
    if (until_ns == 0) continue;
    if (first_since_ns == 0) first_since_ns = before["since_ns"];
    ASSERT_GE(Held()["until_ns"], until_ns);
    ASSERT_EQ(History(window).out, written);
    ASSERT_THAT(Overview(), Not(HasSubstr("damaged")));
  }
  EXPECT_GT(Held()["since_ns"], first_since_ns);
}

TEST_F(ReleaseHistory, ItLeavesANearlyFullDiskAloneAndGoesOnAfterwards) {
  fs::create_directory(state_);
  Start({.config = Config(),
         .launcher = {"unshare", "-m", "sh", "-c",
                      "mount -t tmpfs -o size=8M disk $0 && exec \"$@\"", state_}});
  const Process spinning(tree_.In("spin.service", {Workload("named_spin"), "100000000"}));
  AwaitDisk();
  const std::string disk = fmt::format("/proc/{}/root{}", daemon_->pid(), state_);
  ASSERT_EQ(WriteFile(disk + "/filler", std::string(fs::space(disk).available - 200 * kKiB, 'x')),
            OkStatus());
  ASSERT_TRUE(daemon_->process().WaitForErr("nearly full"));
  const uint64_t available = fs::space(disk).available;
  EXPECT_GE(available, 150 * kKiB);
  EXPECT_THAT(History({}).out, HasSubstr("Nothing is being written: the disk is nearly full"));
  EXPECT_GT(SamplesWith(Folded({"--since", "-1h"}), "spin_alpha"), 0);
  std::this_thread::sleep_for(std::chrono::seconds(12));
  EXPECT_EQ(fs::space(disk).available, available);
  fs::remove(disk + "/filler");
  AwaitDisk();
  EXPECT_EQ(OnlyRowOfType(Overview(), "gap")["reason"], "disk_full");
  EXPECT_EQ(Held()["trouble"], "");
}

TEST_F(ReleaseHistory, OnASmallDiskOfItsOwnItDropsTheOldestAndGoesOn) {
  fs::create_directory(state_);
  const Process churn = StartChurn();
  Start({.config = Config("keep = '80s'"),
         .launcher = {"unshare", "-m", "sh", "-c",
                      "mount -t tmpfs -o size=4M disk $0 && exec \"$@\"", state_}});
  AwaitDisk();
  const uint64_t first_ns = Held()["since_ns"];
  ASSERT_TRUE(WaitUntil([&] { return Held()["since_ns"] > first_ns; }, std::chrono::seconds(75)));
  AwaitDisk();
  EXPECT_THAT(RowsOfType(Overview(), "gap"), testing::IsEmpty());
}

TEST_F(ReleaseHistory, EachWindowNamesItsOwnWorkloadAcrossAKillAndAReboot) {
  for (const char* turns : {"first second", "third"}) {
    const Outcome boot =
        RunProgram({SourcePath("tests/guest/run"), "-o", temp_.path(),
                    SourcePath("tests/integration/history_turns.sh"), ProgramDirectory(), turns},
                   {.env = {fmt::format("HOME={}", getenv("HOME"))},
                    .directory = SourcePath(""),
                    .timeout = 6 * kDefaultTimeout});
    ASSERT_EQ(boot.status, 0) << boot;
  }
  for (const std::string turn : {"first", "second", "third"}) {
    const FoldedProfile profile({0, Contents(temp_.Path(turn + ".folded"))});
    const double heavy = SamplesWith(profile, "spin_heavy"),
                 light = SamplesWith(profile, "spin_light");
    EXPECT_NEAR(heavy / (heavy + light), 0.75, 0.03) << profile;
    for (const std::string& stack : profile.With("spin_heavy"))
      EXPECT_THAT(stack, testing::StartsWith(turn + ";"));
  }
  std::vector<std::string> reasons;
  for (const Json& gap : RowsOfType(Contents(temp_.Path("overview.json")), "gap"))
    reasons.push_back(gap["reason"]);
  EXPECT_THAT(reasons, testing::ElementsAre("restart", "reboot"));
}

}  // namespace
}  // namespace tracerd::rig
