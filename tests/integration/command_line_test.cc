#include <pty.h>
#include <unistd.h>

#include "tests/support/sessions.h"

namespace tracerd::rig {
namespace {

using ::testing::HasSubstr;

using CommandLine = DaemonTest;
using HostCommandLine = DaemonTest;

TEST_F(HostCommandLine, EachMistakeGetsOneClearMessage) {
  const std::tuple<Args, int, std::string> cases[] = {
      {{"stat", "-p", "4194303"}, 1, "there is no process 4194303"},
      {{"trace", "-e", "syscalls:sys_enter_lsek", "--", "true"},
       125,
       "did you mean syscalls:sys_enter_lseek?"},
      {{"stat", "--", "/no/such/program"}, 127, "cannot run /no/such/program"},
      {{"sttat"}, 2, "did you mean stat?"},
      {{"list", "counters", "\xff"}, 0, "nothing that you can use matches"},
      {{"stat", "--durat", "1s"}, 2, "unknown option --durat; did you mean --duration?"},
      {{"stat", "--duration", "5", "--", "true"}, 2, "--duration: '5' is not a time"},
      {{"stat", "--duration"}, 2, "--duration needs a value"},
      {{"stat"}, 2, "say what to measure"},
      {{"stat", "-p", ""}, 2, "--pid needs a value"},
      {{"stat", "-p", "1", "-a"}, 2, "one kind of target"},
      {{"stat", "-C", "9999", "--", "true"}, 2, "not a list of CPUs"},
      {{"stat", "--format", "jsno", "--", "true"}, 2, "did you mean json?"},
      {{"stat", "-o", "/no/folder/a.json", "--", "true"}, 125, "cannot open /no/folder/a.json"},
      {{"stat", "-o", "/dev/full", "--", "true"}, 125, "No space left on device"},
      {{"stat", "-o", "/dev/full", "--format", "tracer", "--", "true"},
       125,
       "No space left on device"},
      {{"report", "/etc/passwd"}, 1, "is not a tracerd recording"},
      {{"--socket", "/no/daemon.sock", "doctor"},
       1,
       "no daemon is listening on /no/daemon.sock; start one"}};
  for (const auto& [args, status, message] : cases) {
    const Outcome outcome = Ctl(kPlainUser, args);
    EXPECT_EQ(outcome.status, status) << outcome;
    EXPECT_THAT(outcome.err, HasSubstr(message));
    EXPECT_EQ(std::count(outcome.err.begin(), outcome.err.end(), '\n'), 1) << outcome;
  }
}

TEST_F(HostCommandLine, TheExitStatusIsTheCommandsOrZeroAtTheDeadline) {
  EXPECT_EQ(Ctl(kPlainUser, {"stat", "sh", "-c", "exit 7"}).status, 7);
  EXPECT_EQ(Ctl(kPlainUser, {"stat", "--", "sh", "-c", "kill -USR1 $$"}).status, 128 + SIGUSR1);
  const Outcome outcome =
      Ctl(kPlainUser, {"stat", "--duration", "200ms", "--format", "json", "--", "sleep", "1000"});
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_EQ(OnlyRowOfType(outcome.out, "summary")["reason"], "duration");
}

TEST_F(HostCommandLine, ACommandsOutputStaysOutOfMachineFormats) {
  EXPECT_THAT(Ctl(kPlainUser, {"stat", "--", "echo", "hello"}).out, testing::StartsWith("hello\n"));
  const Outcome outcome = Ctl(kPlainUser, {"stat", "--format", "json", "--", "echo", "hello"});
  EXPECT_THAT(outcome.err, HasSubstr("hello\n"));
  EXPECT_EQ(ParseJsonLines(outcome.out).front()["type"], "header");
}

TEST_F(HostCommandLine, ARefusedCommandNeitherRunsNorDestroysAFile) {
  const std::string old = temp_.Write("old.json", "precious", 0666);
  EXPECT_EQ(Ctl(kPlainUser, {"trace", "-e", "sched:sched_switch", "-o", old, "-o",
                             temp_.Path("new.json"), "--", "touch", temp_.Path("ran")})
                .status,
            125);
  EXPECT_EQ(Contents(old), "precious");
  EXPECT_THAT(*ListDirectory(temp_.path()), testing::ElementsAre("old.json"));
}

TEST_F(CommandLine, ReportPrintsWhatTheLiveCommandPrinted) {
  const std::string recording = temp_.Path("a.tracer");
  for (const Args& verb : {Args{"stat"}, Args{"trace", "-e", kLseek}, Args{"profile"}}) {
    const Outcome live =
        Ctl(kPlainUser,
            verb + Args{"-o", recording, "-o", "-", "-o", temp_.Path("a.json"), "-o",
                        temp_.Path("a.csv"), "--", Workload("lseek_loop"), "2000", "20000"});
    ASSERT_EQ(live.status, 0) << live.err;
    EXPECT_TRUE(Tracerctl(kOtherUser, {"report", recording}).out == live.out) << verb[0];
    for (const std::string format : {"json", "csv"}) {
      EXPECT_TRUE(Tracerctl(kOtherUser, {"report", recording, "--format", format}).out ==
                  Contents(temp_.Path("a." + format)))
          << verb[0] << " " << format;
    }
  }
}

TEST_F(HostCommandLine, ACutANewerAndAnOverwrittenRecordingAreEachHandled) {
  const std::string path = temp_.Path("a.tracer");
  ASSERT_EQ(Ctl(kPlainUser,
                {"trace", "-e", kLseek, "-o", path, "--", Workload("lseek_loop"), "20000", "40000"})
                .status,
            0);
  std::string bytes = Contents(path);
  const Outcome cut = Tracerctl(
      kPlainUser, {"report", temp_.Write("cut.tracer", bytes.substr(0, bytes.size() * 3 / 4)),
                   "--format", "json"});
  EXPECT_EQ(cut.status, 0);
  EXPECT_THAT(cut.err, HasSubstr("warning: " + temp_.Path("cut.tracer") + " is cut short"));
  const Json summary = OnlyRowOfType(cut.out, "summary");
  EXPECT_EQ(summary["reason"], "cut");
  EXPECT_EQ(Offsets(cut.out), Range(0, summary["delivered"]));

  EXPECT_THAT(Tracerctl(kPlainUser, {"report", path, "-o", path}).err,
              HasSubstr("would overwrite the input"));
  EXPECT_TRUE(Contents(path) == bytes);
  std::vector<int64_t> halves =
      Offsets(Tracerctl(kPlainUser, {"report", path, "--until", "-200ms", "--format", "json"}).out);
  for (const int64_t offset : Offsets(
           Tracerctl(kPlainUser, {"report", path, "--since", "-200ms", "--format", "json"}).out)) {
    halves.push_back(offset);
  }
  EXPECT_TRUE(halves == Range(0, 20000));

  bytes[8] = 3;
  EXPECT_THAT(Tracerctl(kPlainUser, {"report", temp_.Write("new.tracer", bytes)}).err,
              HasSubstr("format version 3"));
}

TEST(HostRecordingFormat, AFileThatEndsBeforeItsHeaderIsAnError) {
  const TempDir folder;
  const std::string bytes = Contents(SourcePath("tests/data/recordings/version1.tracer"));
  for (const size_t size : {0, 7, 16, 40}) {
    const std::string cut = folder.Write("cut.tracer", bytes.substr(0, size));
    for (const Args& args : {Args{"report", cut}, {"annotate", cut}, {"diff", cut, cut}}) {
      const Outcome outcome = Tracerctl(kPlainUser, args);
      EXPECT_EQ(outcome.status, 1) << size << outcome;
      EXPECT_THAT(outcome.err, HasSubstr("before its header"));
    }
  }
}

TEST(HostRecordingFormat, TimesBeforeTheBootKeepTheirOrder) {
  const auto report = [](const char* since, const char* until) {
    return Tracerctl(kRoot, {"report", SourcePath("tests/data/recordings/version1.tracer"),
                             "--format", "json", "--since", since, "--until", until});
  };
  const Outcome before = report("2001-01-01 03:12", "2001-01-01 03:13");
  EXPECT_EQ(before.status, 1) << before;
  EXPECT_THAT(before.err, HasSubstr("does not cover that time: it runs from 20"));
  EXPECT_EQ(before.out, "");
  EXPECT_EQ(Offsets(report("2001-01-01 03:12", "1h").out), Range(0, 100));
  EXPECT_THAT(report("2001-01-01 03:13", "2001-01-01 03:12").err, HasSubstr("must be before"));
}

TEST(HostRecordingFormat, Version1StillOpensWhole) {
  const Outcome outcome = Tracerctl(
      kRoot, {"report", SourcePath("tests/data/recordings/version1.tracer"), "--format", "json"});
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_EQ(Offsets(outcome.out), Range(0, 100));
  EXPECT_FALSE(RowsOfType(outcome.out, "counter").empty());
  EXPECT_THAT(outcome.out, HasSubstr("\"function\":\"main\""));
  EXPECT_EQ(OnlyRowOfType(outcome.out, "summary")["reason"], "target_exited");
}

TEST(HostRecordingFormat, Version2StillOpensWholeAndByItsIndex) {
  const Args report = {"report", SourcePath("tests/data/recordings/version2.tracer"), "--format",
                       "json"};
  for (const Args& args : {report, report + Args{"--since", "0s"}}) {
    const Outcome outcome = Tracerctl(kRoot, args);
    EXPECT_EQ(outcome.err, "");
    EXPECT_EQ(Offsets(outcome.out), Range(0, 100));
  }
}

TEST_F(HostCommandLine, AClosedPipeEndsItQuietly) {
  const Outcome outcome = RunProgram(
      kPlainUser, Args{"bash", "-c", "set -o pipefail; \"$@\" | head -1", "bash"} +
                      daemon().CtlCommand({"trace", "-e", kLseek, "--", Workload("lseek_loop"),
                                           "1000000000", "2000"}));
  EXPECT_EQ(outcome.status, 0);
  EXPECT_EQ(outcome.err, "");
}

// Runs tracerctl with a stdout whose reader has gone.
Outcome RunIntoClosedPipe(const Args& command) {
  int ends[2];
  EXPECT_EQ(pipe2(ends, O_CLOEXEC), 0);
  close(ends[0]);
  const Fd pipe(ends[1]);
  return RunProgram(command, {.user = kPlainUser, .stdout_fd = pipe.get()});
}

TEST_F(HostCommandLine, AClosedPipeCutsNoOtherOutputAndHidesNoStatus) {
  const std::string file = temp_.Path("a.json");
  const Outcome outcome = RunIntoClosedPipe(daemon().CtlCommand(
      {"trace", "-e", kLseek, "-o", "-", "-o", file, "--", Workload("lseek_loop"), "100"}));
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_EQ(Offsets(Contents(file)), Range(0, 100));
  EXPECT_EQ(RunIntoClosedPipe(daemon().CtlCommand({"stat", "--", "sh", "-c", "exit 3"})).status, 3);
}

TEST_F(HostCommandLine, AClosedStdoutIsAnError) {
  const Outcome outcome = RunProgram(kPlainUser, Args{"sh", "-c", "\"$@\" >&-", "sh"} +
                                                     daemon().CtlCommand({"stat", "--", "true"}));
  EXPECT_EQ(outcome.status, 125);
  EXPECT_THAT(outcome.err, HasSubstr("stdout: cannot write"));
}

TEST_F(HostCommandLine, AFailureIsToldAtOnceAndTheCommandRunsOn) {
  Process client(daemon().CtlCommand({"stat", "--", "sh", "-c", "echo up; read a; echo got $a"}),
                 {.user = kPlainUser, .interactive = true});
  ASSERT_TRUE(client.WaitForOut("up"));
  daemon().Crash();
  ASSERT_TRUE(client.WaitForErr("the daemon closed the connection"));
  client.Write("it\n");
  const Outcome outcome = client.Wait();
  EXPECT_EQ(outcome.status, 125);
  EXPECT_THAT(outcome.out, HasSubstr("got it"));
}

TEST_F(HostCommandLine, CtrlCKeepsTheRepeatsSoFar) {
  // Most of the time passes between the runs of so short a command.
  for (int i = 0; i < 5; ++i) {
    Process client =
        StartCtl(kPlainUser, {"stat", "-r", "1000", "-e", "page-faults", "--", "echo", "ran"});
    ASSERT_TRUE(client.WaitForOut("ran\nran\n"));
    const Outcome outcome = client.Stop(SIGINT);
    EXPECT_EQ(outcome.status, 0) << outcome;
    EXPECT_THAT(outcome.out, HasSubstr("page-faults"));
  }
}

TEST_F(HostCommandLine, ASessionThatHasEndedCountsAgainstNoLimit) {
  for (const char* limit : {"sessions = 1", "buffer = '3M'"}) {
    StartDaemon({.config = fmt::format("limits.own.{}\n", limit)});
    for (int i = 0; i < 3; ++i) {
      const Outcome outcome =
          Ctl(kPlainUser, {"trace", "-e", kLseek, "-C", "0", "--buffer-size", "2M", "--", "true"});
      EXPECT_EQ(outcome.status, 0) << outcome;
    }
  }
}

TEST_F(HostCommandLine, ATerminalGetsALiveStatusLine) {
  int ends[2];
  ASSERT_EQ(openpty(&ends[0], &ends[1], nullptr, nullptr, nullptr), 0);
  const Fd screen(ends[0]);
  const Fd terminal(ends[1]);
  fcntl(screen.get(), F_SETFL, O_NONBLOCK);
  Process client(daemon().CtlCommand({"stat", "--", "sleep", "1000"}),
                 {.user = kPlainUser, .stderr_fd = terminal.get()});
  std::string shown;
  EXPECT_TRUE(WaitUntil([&] {
    char bytes[256];
    shown.append(bytes, std::max<ssize_t>(read(screen.get(), bytes, sizeof(bytes)), 0));
    return shown.find("0 lost; Ctrl-C stops") != std::string::npos;
  })) << shown;
}

TEST(PrivateDaemon, RootGetsOneAndOthersAreToldHowToStartOne) {
  SKIP_IF(access("/run/tracerd/tracerd.sock", F_OK) == 0, "a daemon is installed on this machine");
  const Outcome outcome = Tracerctl(
      kRoot, {"trace", "-e", kLseek, "--format", "json", "--", Workload("lseek_loop"), "10"});
  EXPECT_EQ(Offsets(outcome.out), Range(0, 10));
  EXPECT_EQ(outcome.err, "");
  EXPECT_THAT(Tracerctl(kPlainUser, {"stat", "--", "true"}).err,
              HasSubstr("sudo systemctl start tracerd"));
}

TEST_F(HostCommandLine, APrintedSpecRunsAgain) {
  const Outcome printed =
      Tracerctl(kPlainUser, {"trace", "-e", kLseek, "--filter", "offset < 3", "--print-spec"});
  const Outcome outcome = Ctl(kPlainUser, {"run", temp_.Write("s.toml", printed.out), "--format",
                                           "json", "--", Workload("lseek_loop")});
  EXPECT_EQ(Offsets(outcome.out), Range(0, 3)) << printed << outcome;
}

TEST_F(HostCommandLine, ASecondDaemonAndAWrongConfigAreRefused) {
  const Outcome second = RunProgram({Binary("tracerd"), "--socket", daemon().socket()});
  EXPECT_EQ(second.status, 1);
  EXPECT_THAT(second.err, HasSubstr("a daemon is listening on"));
  EXPECT_EQ(Ctl(kPlainUser, {"doctor"}).status, 0);
  const std::string config = temp_.Write("d.toml", "\nsocet = '/a'\n");
  const Outcome checked = RunProgram({Binary("tracerd"), "--check-config", "--config", config});
  EXPECT_EQ(checked.status, 1);
  EXPECT_EQ(checked.err, "tracerd: " + config + ":2: socet: unknown key; did you mean socket?\n");
}

TEST_F(HostCommandLine, TheCheckRefusesAnUnknownUserOrGroupWithWhichADaemonStillStarts) {
  const auto check = [&](const std::string& who) {
    const std::string config = temp_.Write("d.toml", "[access]\nmetrics = ['" + who + "']\n");
    return RunProgram({Binary("tracerd"), "--check-config", "--config", config});
  };
  for (const char* who : {"root", "@root", "*", "54321", "@54321"}) {
    EXPECT_EQ(check(who).status, 0) << who;
  }
  for (const auto& [who, message] :
       {std::pair("nobdy", ":2: access.metrics: there is no user nobdy"),
        {"@tracr", ":2: access.metrics: there is no group tracr"},
        {"nogroup", "a group is written"}}) {
    const Outcome outcome = check(who);
    EXPECT_EQ(outcome.status, 1) << who;
    EXPECT_THAT(outcome.err, HasSubstr(message));
  }
  StartDaemon({.config = "access.metrics = ['nobdy']"});
  EXPECT_EQ(Ctl(kPlainUser, {"session", "list"}).status, 0);
}

}  // namespace
}  // namespace tracerd::rig
