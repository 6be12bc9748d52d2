// The Debian package, installed in a guest with systemd as PID 1. The tests share one installation,
// and run with the checkout and the build hidden.
#include <grp.h>
#include <sys/mount.h>

#include <filesystem>
#include <set>

#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "tests/rig/rig.h"
#include "tests/support/sessions.h"

namespace tracerd::rig {
namespace {

namespace fs = std::filesystem;
using testing::Contains;
using testing::HasSubstr;
using testing::Not;

constexpr char kConfig[] = "/etc/tracerd/tracerd.toml";
constexpr char kExamples[] = "/usr/share/tracerd/examples/";
constexpr char kSocket[] = "/run/tracerd/tracerd.sock";
constexpr char kProbeSession[] = R"(
[[sessions]]
name = "mkdirs"
target.all = true
sources = [{ events.select = [{ name = "kprobe:do_mkdirat" }] }]
)";

std::string Must(const Args& command, const User& user = kRoot) {
  return OutputOf(command, {.user = user, .directory = "/scratch"});
}

std::string AsMember(const Args& args) { return Must(Args{"tracerctl"} + args, TracerMember()); }

std::vector<Json> Rows(const std::string& type, Args args) {
  args.insert(args.begin() + 1, {"--format", "json"});
  return RowsOfType(AsMember(args), type);
}

std::set<std::string> Values(const std::vector<Json>& rows, const std::string& key) {
  std::set<std::string> values;
  for (const Json& row : rows) values.insert(row.value(key, ""));
  return values;
}

std::set<std::string> SessionNames() {
  return Values(Rows("session", {"session", "list"}), "name");
}

std::string Property(const std::string& name, const std::string& unit = "tracerd") {
  return std::string(Trim(Must({"systemctl", "show", "--value", "-p", name, unit})));
}

void Write(const std::string& path, const std::string& text) {
  fs::create_directories(fs::path(path).parent_path());
  EXPECT_EQ(WriteFile(path, text), OkStatus());
}

void Reload(const std::string& config) {
  Write(kConfig, config);
  Must({"systemctl", "reload", "tracerd"});
}

// Instances and probes, whose names hold their daemon's pid.
std::string KernelState() {
  std::string state = Contents(TracefsPath("dynamic_events"));
  for (const auto& entry : fs::directory_iterator(TracefsPath("instances"))) {
    state += entry.path().filename().string() + "\n";
  }
  return state;
}

class SystemdPackage : public testing::Test {
 protected:
  static void SetUpTestSuite() {
    const std::string build = ProgramDirectory();
    for (const char* file : {"tracerd.deb", "workloads/split_spin", "workloads/call_arcs"}) {
      std::error_code missing;
      fs::copy_file(build + "/" + file, "/scratch" / fs::path(file).filename(), missing);
    }
    hidden_ = {build, SourcePath("")};
    for (const std::string& folder : hidden_) {
      ASSERT_EQ(mount("tmpfs", folder.c_str(), "tmpfs", 0, nullptr), 0);
    }
  }

  static void TearDownTestSuite() {
    for (; !hidden_.empty(); hidden_.pop_back()) umount2(hidden_.back().c_str(), MNT_DETACH);
  }

  // Triggers are for other packages, and man-db's would index all of the host's pages.
  static void Dpkg(const Args& args) { Must(Args{"dpkg", "--no-triggers"} + args); }
  static void Install() { Dpkg({"--install", "/scratch/tracerd.deb"}); }

  void SetUp() override {
    ASSERT_TRUE(fs::exists("/scratch/tracerd.deb")) << "run packaging/build-deb first";
    if (!fs::exists(kSocket)) {
      // The guest shows the host's files, which may hold an installation, and comes with the group.
      if (fs::exists(kConfig)) Dpkg({"--purge", "tracerd"});
      Must({"sed", "-i", "/^tracer:/d", "/etc/group", "/etc/gshadow"});
      Install();
      ASSERT_NE(getgrnam("tracer"), nullptr);
      ASSERT_EQ(Property("ActiveState"), "active");
      ASSERT_EQ(Property("UnitFileState"), "enabled");
    }
    // Or the tests together could pass systemd's limit on starts.
    Must({"systemctl", "reset-failed", "tracerd"});
  }

  void TearDown() override {
    if (HasFailure()) fmt::print("{}", Must({"journalctl", "-n", "30", "--no-pager"}));
    if (!ReadFile(kConfig).value_or("").empty()) Reload("");
  }

  static inline std::vector<std::string> hidden_;
};

TEST_F(SystemdPackage, AMemberRunsEveryVerb) {
  std::set<std::string> verbs_run = {"session", "recording"};
  const auto expect = [&](const Args& args, const std::string& text) {
    verbs_run.insert(args[0]);
    EXPECT_THAT(AsMember(args), HasSubstr(text)) << testing::PrintToString(args);
  };
  expect({"doctor"}, "host");
  expect({"list", "functions", "vfs_rea*"}, "vfs_read");
  expect({"describe", "sched:sched_switch"}, "prev_comm");
  expect({"stat", "-e", "page-faults", "--", "true"}, "page-faults");
  expect({"trace", "-e", "kprobe:vfs_read", "--stack", "--", "cat", kConfig}, "ksys_read");
  expect({"trace", "--graph", "do_sys_openat2", "--depth", "2", "--", "true"}, "do_filp_open");
  expect({"syscalls", "-e", "openat", "--", "cat", kConfig}, kConfig);
  expect({"watch", "exec", "--", "cat", kConfig}, kConfig);
  expect({"why", "--", "sleep", "0.2"}, "The command took");
  expect({"record", "--", "true"}, "");
  expect({"profile", "-o", "spin.tracer", "-o", "spin.txt", "--", "./split_spin", "400"}, "");
  expect({"report", "spin.tracer"}, "spin_heavy");
  expect({"script", "spin.tracer"}, "spin_heavy");
  expect({"annotate", "spin.tracer", "spin_heavy", "--asm"}, "imul");
  expect({"diff", "spin.tracer", "spin.tracer"}, "");
  expect({"web", "--duration", "100ms"}, "http://127.0.0.1:");
  expect({"latency", "vfs_read", "--", "cat", kConfig}, "vfs_read");
  expect({"calls", "./call_arcs:fib", "--", "./call_arcs"}, "177");
  expect({"mem", "--method", "faults", "--", "./call_arcs"}, "[stack]");
  expect({"bpf", "--format", "json"}, "");
  expect({"metrics"}, "tracerd_bpf_listed 1");
  expect({"top", "--duration", "500ms"}, "context-switches");
  Write("/scratch/spec.toml", "sources = [{ counters.events = [\"page-faults\"] }]\n");
  expect({"run", "spec.toml", "--", "true"}, "page-faults");
  AsMember({"trace", "-e", "sched:sched_process_exec", "-a", "--detach", "execs"});
  AsMember({"session", "snapshot", "execs"});
  AsMember({"session", "stop", "execs"});
  expect({"recording", "list"}, "execs.");
  Reload("[history]\nenabled = true\nfrequency = 1\n");
  EXPECT_TRUE(WaitUntil([] { return Rows("history", {"history"}).at(0)["until_ns"] != 0; }));
  expect({"history", "--show", "usage"}, "tracerd.service");

  const std::string help = AsMember({"--help"});
  for (const std::string_view line : Split(help, '\n')) {
    if (line.size() > 2 && line.starts_with("  ") && std::islower(line[2]) != 0) {
      EXPECT_THAT(verbs_run, Contains(std::string(line.substr(2, line.find(' ', 2) - 2))));
    }
  }
}

TEST_F(SystemdPackage, ItFeedsTheWatchdog) {
  // systemd sets the first timestamp itself, and the daemon feeds it once on starting.
  const auto time_us = [](const char* name) { return std::stoull(Property(name)); };
  const uint64_t later_us = time_us("ExecMainStartTimestampMonotonic") + 20'000'000;
  EXPECT_TRUE(WaitUntil([&] { return time_us("WatchdogTimestampMonotonic") > later_us; }));
  EXPECT_EQ(Property("NRestarts"), "0");
}

TEST_F(SystemdPackage, APlainUserMeasuresTheirOwnProgramInAPrivateHome) {
  const std::string home = "/home/plain";
  Must({"install", "-d", "-m700", "-o65534", home});
  Must({"install", "-m700", "-o65534", "/scratch/split_spin", home});
  const std::string program = home + "/split_spin";
  EXPECT_THAT(Must({"tracerctl", "profile", "--", program, "400"}, kPlainUser),
              HasSubstr("spin_heavy"));
  const std::string timed = Must(
      {"tracerctl", "latency", program + ":spin_light", "--format", "json", "--", program, "1"},
      kPlainUser);
  EXPECT_EQ(OnlyRowOfType(timed, "latency")["count"], 1);
}

// The unit must leave the daemon what it takes to capture frames and to read a user's memory.
TEST_F(SystemdPackage, APlainUserGetsTheNamesOfTheirPython) {
  Process python({"/usr/bin/python3", "-Suc",
                  "def spin_here():\n print('ready')\n while True: pass\nspin_here()"},
                 {.user = kPlainUser});
  ASSERT_TRUE(python.WaitForOut("ready"));
  Process profile({"tracerctl", "profile", "-F", "49", "--format", "json", "-p", python.pid_text()},
                  {.user = kPlainUser});
  EXPECT_TRUE(profile.WaitForOut(R"("function":"spin_here")"));
  EXPECT_EQ(profile.Stop().status, 0);
}

TEST_F(SystemdPackage, TheJournalHasAuditFields) {
  Must({"tracerctl", "stat", "-e", "major-faults", "--", "true"}, kOtherUser);
  EXPECT_NE(RunProgram(kOtherUser, {"tracerctl", "profile", "-a", "--duration", "1s"}).status, 0);
  std::vector<Json> entries;
  ASSERT_TRUE(WaitUntil([&] {
    entries = ParseJsonLines(Must({"journalctl", "-o", "json", "TRACERD_UID=65533"}));
    return entries.size() == 2;
  }));
  EXPECT_EQ(entries[0]["_SYSTEMD_UNIT"], "tracerd.service");
  EXPECT_EQ(entries[0]["TRACERD_SCOPE"], "own");
  EXPECT_THAT(entries[0].value("TRACERD_FROM", ""), HasSubstr("pid"));
  EXPECT_THAT(entries[0].value("TRACERD_SPEC", ""), HasSubstr("major-faults"));
  EXPECT_TRUE(entries[0].contains("TRACERD_STARTED"));
  EXPECT_THAT(entries[1].value("TRACERD_REFUSED", ""), HasSubstr("whole host"));
}

TEST_F(SystemdPackage, BootTracingReturnsEventsFromBeforeUserSpace) {
  SKIP_IF(Contents("/proc/cmdline").find("trace_event=") == std::string::npos,
          "the guest was booted without trace_event=");
  const std::vector<Json> events = Rows("event", {"trace", "--boot"});
  const auto first_program = std::find_if(events.begin(), events.end(), [](const Json& event) {
    return event["event"] == "sched:sched_process_exec";
  });
  ASSERT_NE(first_program, events.end());
  EXPECT_THAT(first_program->dump(), HasSubstr("filename=/init "));
  EXPECT_THAT(Json(std::vector(events.begin(), first_program)).dump(), HasSubstr("level=late"));
}

TEST_F(SystemdPackage, ReloadKeepsSessionsAndFailsOnAWrongConfig) {
  const std::string pid = Property("MainPID");
  AsMember({"stat", "-e", "page-faults", "-a", "--detach", "kept"});
  Reload(kProbeSession);
  EXPECT_EQ(SessionNames(), (std::set<std::string>{"kept", "mkdirs"}));

  Write(kConfig, "log_levle = \"info\"\n");
  EXPECT_NE(RunProgram({"systemctl", "reload", "tracerd"}).status, 0);
  EXPECT_TRUE(WaitUntil(
      [] { return Must({"journalctl", "-t", "tracerd"}).find("log_levle") != std::string::npos; }));
  EXPECT_EQ(SessionNames(), (std::set<std::string>{"kept", "mkdirs"}));
  EXPECT_EQ(Property("MainPID"), pid);
  AsMember({"session", "stop", "kept"});
}

TEST_F(SystemdPackage, AKillBringsARestartWithNoLeftovers) {
  Reload(kProbeSession);
  ASSERT_EQ(SessionNames(), std::set<std::string>{"mkdirs"});
  const std::string old_pid = Property("MainPID");
  ASSERT_THAT(KernelState(), HasSubstr("tracerd_" + old_pid + "_"));
  const auto socket_made = fs::last_write_time(kSocket);

  // No client connects meanwhile, so the socket cannot be what starts it.
  Must({"systemctl", "kill", "--kill-whom=main", "--signal=KILL", "tracerd"});
  ASSERT_TRUE(WaitUntil([&] {
    const std::string pid = Property("MainPID");
    return pid != old_pid && pid != "0";
  }));
  EXPECT_EQ(SessionNames(), std::set<std::string>{"mkdirs"});
  EXPECT_THAT(KernelState(), Not(HasSubstr("tracerd_" + old_pid + "_")));

  // The clean-up must not depend on there being a successor.
  std::vector<Json> swept;
  ASSERT_TRUE(WaitUntil([&] {
    swept = ParseJsonLines(RunProgram({"journalctl", "-o", "json", "-g", "^swept: "}).out);
    return !swept.empty();
  }));
  EXPECT_THAT(Values(swept, "_PID"), Not(Contains(Property("MainPID"))));

  Must({"systemctl", "stop", "tracerd.service"});
  EXPECT_EQ(KernelState(), "");
  EXPECT_EQ(fs::last_write_time(kSocket), socket_made);
  EXPECT_EQ(SessionNames(), std::set<std::string>{"mkdirs"}) << "the socket starts it";
}

// Whether a recording of `session` holds a slow call later than `since_ns`. If so, it must also
// hold what led up to the call: its task being scheduled.
bool SavedASlowCall(const std::string& session, uint64_t since_ns, std::set<std::string>& seen) {
  for (const std::string& name : Values(Rows("recording", {"recording", "list"}), "name")) {
    if (!name.starts_with(session + ".") || !seen.insert(name).second) continue;
    AsMember({"recording", "fetch", name});
    const std::string rows = AsMember({"report", name, "--format", "json"});
    const std::vector<Json> events = RowsOfType(rows, "event");
    for (const Json& call : RowsOfType(rows, "call")) {
      if (call["time_ns"] < since_ns) continue;
      EXPECT_EQ(call["function"], "vfs_fsync_range");
      EXPECT_EQ(call["comm"], "dd");
      EXPECT_GE(call["duration_ns"], 100 * kMillisecond);
      if (std::any_of(events.begin(), events.end(), [&](const Json& event) {
            return event["time_ns"] < call["time_ns"] &&
                   (event["tid"] == call["tid"] ||
                    event["fields"].value("next_pid", 0) == call["tid"]);
          })) {
        return true;
      }
    }
  }
  return false;
}

TEST_F(SystemdPackage, AFlightRecorderSavesASlowCallAlsoAfterItsUnitRestarts) {
  // The disk is throttled, so that each fsync takes a second.
  Write("/run/systemd/system/writer.service", R"([Service]
IOWriteBandwidthMax=/dev/vda 256K
ExecStart=sh -c 'while sleep 1; do dd if=/dev/zero of=/dev/vda bs=256k count=1 conv=fsync status=none; done'
)");
  const std::string example = Contents(std::string(kExamples) + "slow-fsync.toml");
  std::string of_unit = example;
  for (const auto& [from, to] :
       {std::pair<std::string, std::string>{"\"slow-fsync\"", "\"writer\""},
        {"target.all = true", "target.unit = \"writer\""},
        {"\"1m\"", "\"1s\""}}) {
    of_unit.replace(of_unit.find(from), from.size(), to);
  }
  Reload(example + of_unit);
  ASSERT_EQ(SessionNames(), (std::set<std::string>{"slow-fsync", "writer"}));

  std::set<std::string> seen;
  Must({"systemctl", "start", "writer"});
  EXPECT_TRUE(WaitUntil([&] { return SavedASlowCall("slow-fsync", 0, seen); }));
  Reload(of_unit);
  EXPECT_TRUE(WaitUntil([&] { return SavedASlowCall("writer", 0, seen); }));
  Must({"systemctl", "restart", "writer"});
  const uint64_t restarted_ns = NowNs();
  EXPECT_TRUE(WaitUntil([&] { return SavedASlowCall("writer", restarted_ns, seen); }));
  Must({"systemctl", "stop", "writer"});
}

TEST_F(SystemdPackage, AUnitIsFoundByItsAlias) {
  Write(
      "/run/systemd/system/spinner.service",
      "[Service]\nExecStart=sh -c 'while sleep 0.1; do :; done'\n[Install]\nAlias=spin.service\n");
  Must({"systemctl", "enable", "--runtime", "--now", "spinner"});
  EXPECT_THAT(AsMember({"stat", "-e", "page-faults", "--unit", "spin", "--duration", "200ms"}),
              testing::HasSubstr("page-faults"));
  Must({"systemctl", "disable", "--runtime", "--now", "spinner"});
}

TEST_F(SystemdPackage, TheServiceMeasuresAProcessOfADesktopLogin) {
  EXPECT_THAT(Must({"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups",
                    "--inh-caps=+wake_alarm", "--ambient-caps=+wake_alarm", "tracerctl", "stat",
                    "-e", "page-faults", "--format", "json", "--", "true"}),
              testing::HasSubstr(R"("status":"counted")"));
}

TEST_F(SystemdPackage, TheEarlyDropInArmsSessionsBeforeOrdinaryServices) {
  const std::string drop_in = "/etc/systemd/system/tracerd.service.d/early-boot.conf";
  Write(kConfig, kProbeSession);
  Write(drop_in, Contents(std::string(kExamples) + "early-boot.conf"));
  Write("/run/systemd/system/ordinary.service",
        "[Service]\nType=oneshot\nExecStart=mkdir /run/ordinary\n");
  Must({"systemctl", "reenable", "tracerd"});
  // The guest cannot reboot, so it goes back to before sysinit.target, and on again from there.
  Must({"systemctl", "stop", "--job-mode=ignore-dependencies", "tracerd.service", "tracerd.socket",
        "sysinit.target"});
  Must({"systemctl", "start", "ordinary"});

  EXPECT_TRUE(WaitUntil([] {
    return Values(Rows("event", {"session", "attach", "mkdirs", "--until-now"}), "comm")
        .contains("mkdir");
  }));
  EXPECT_THAT(Must({"journalctl", "_PID=1"}), Not(HasSubstr("ordering cycle")));
  fs::remove_all(fs::path(drop_in).parent_path());
  Must({"systemctl", "reenable", "tracerd"});
}

TEST_F(SystemdPackage, UpgradeRestartsItAndPurgeLeavesNothing) {
  Reload(kProbeSession);
  const std::string old_pid = Property("MainPID");
  const auto socket_made = fs::last_write_time(kSocket);
  Install();
  EXPECT_NE(Property("MainPID"), old_pid);
  EXPECT_EQ(Contents(kConfig), kProbeSession);
  EXPECT_EQ(fs::last_write_time(kSocket), socket_made);
  EXPECT_EQ(SessionNames(), std::set<std::string>{"mkdirs"});

  Dpkg({"--purge", "tracerd"});
  EXPECT_EQ(KernelState(), "");
  EXPECT_EQ(Must({"systemctl", "list-units", "--all", "--no-legend", "tracerd*"}), "");
  EXPECT_EQ(Must({"find", "/etc/systemd", "/var/lib/systemd", "-name", "tracerd*"}), "");
  for (const char* path : {"/etc/tracerd", "/run/tracerd", "/var/lib/tracerd", "/usr/share/tracerd",
                           "/usr/libexec/tracerd", "/usr/sbin/tracerd"}) {
    EXPECT_FALSE(fs::exists(path)) << path;
  }
}

}  // namespace
}  // namespace tracerd::rig
