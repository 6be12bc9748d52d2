// What people type out of habit from perf and other tools.
#include "lib/base/text.h"
#include "tests/rig/rig.h"
#include "tests/support/profile_builder.h"

namespace tracerd::rig {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;
using HostHabits = DaemonTest;

TEST_F(HostHabits, RecordSavesWhatReportScriptAndAnnotateRead) {
  const auto run = [&](const Args& args) {
    return OutputOf(daemon().CtlCommand(args), {.user = kPlainUser, .directory = temp_.path()});
  };
  const std::string live = run({"record", "-g", "-F", "999", Workload("split_spin"), "100"});
  EXPECT_THAT(live, HasSubstr("spin_heavy"));
  EXPECT_EQ(run({"report"}), live);
  EXPECT_EQ(run({"report", "-i", "profile.tracer", "--stdio", "-n", "--no-children", "-s", "sym"}),
            live);
  EXPECT_EQ(run({"report", "--children"}), run({"report", "--sort", "total"}));
  EXPECT_THAT(run({"script"}),
              ContainsRegex("\t +[0-9a-f]+ spin_heavy\\+0x[0-9a-f]+ \\(/.*split_spin\\)\n"));

  const std::string code = run({"annotate", "--stdio", "--asm", "--limit", "1"});
  const std::vector<std::string_view> lines = Lines(code);
  const auto title =
      std::ranges::find_if(lines, [](auto line) { return line.ends_with("Hottest instructions"); });
  ASSERT_LT(title - lines.begin(), 6) << code;
  EXPECT_THAT(std::string(title[1]), ContainsRegex("[1-9][0-9.]*%.* split_spin.c:[0-9]+ "));
}

TEST_F(HostHabits, AClashOrAnotherToolsVerbGetsOurSpelling) {
  const std::pair<Args, std::string> cases[] = {
      {{"report", "--sort", "comm,dso"}, "--view images"},
      {{"report", "-g", "graph"}, "--view tree"},
      {{"script", "-F", "comm,pid"}, "--format csv"},
      {{"record", "-d", "true"}, "tracerctl mem"},
      {{"syscalls", "-fT", "-tt", "--", "true"}, "-tt is another tool's"},
      {{"flamegraph"}, "tracerctl profile -o FILE.svg"},
      {{"snapshot"}, "tracerctl session snapshot"},
      {{"stat", "-p", "12x", "--host", "localhost"}, "with --host give a pid"},
      {{"stat", "-p", "-1"}, "is not an id"},
      {{"session", "stop", "a", "--since", "1s"}, "go with `session attach`"}};
  for (const auto& [args, message] : cases) {
    const Outcome outcome = Tracerctl(kPlainUser, args);
    EXPECT_EQ(outcome.status, 2) << outcome;
    EXPECT_THAT(outcome.err, HasSubstr(message));
  }
  EXPECT_THAT(Tracerctl(kPlainUser, {"--help"}).out,
              ContainsRegex("What is in this file\\?\n  annotate "));
}

TEST_F(HostHabits, ProcessesAreTakenByNameOrAsSeveralWords) {
  // Too long for the kernel's name of a task, and alike as far as that goes.
  const std::string name = fmt::format("a_name_of_this_test_{}", getpid());
  const ProcessOptions options{.user = kPlainUser, .interactive = true};
  const std::string program = temp_.Copy(Workload("steady_calls"), name);
  Process first({program}, options);
  Process second({program}, options);
  Process alike({temp_.Copy(Workload("steady_calls"), name + "x")}, options);
  Process of_another({program}, {.user = kOtherUser, .interactive = true});
  for (Process* process : {&first, &second, &alike, &of_another})
    ASSERT_TRUE(process->WaitForOut("ready"));

  const auto [low, high] = std::minmax({first.pid(), second.pid()});
  const Outcome by_name = Ctl(kPlainUser, {"stat", "-p", name, "--print-spec"});
  EXPECT_THAT(by_name.out, HasSubstr(fmt::format("[{}, {}]", low, high))) << by_name;
  EXPECT_EQ(
      Ctl(kPlainUser, {"stat", "-p", std::to_string(low), std::to_string(high), "--print-spec"})
          .out,
      by_name.out);
  EXPECT_THAT(Ctl(kPlainUser, {"stat", "-p", name + "y"}).err, HasSubstr("no process is named"));
}

TEST_F(HostHabits, StatHasPerfsColumnsAndDetail) {
  const Outcome outcome =
      Ctl(kPlainUser, {"stat", "-x,", "-e", "syscalls:sys_enter_lseek,task-clock", "--",
                       Workload("lseek_loop"), "25"});
  EXPECT_THAT(outcome.out,
              testing::MatchesRegex("25,,syscalls:sys_enter_lseek,[0-9]+,100\\.00,[^\n]*\n"
                                    "[0-9]+\\.[0-9]{2},msec,task-clock,[^\n]*\n"))
      << outcome;
  const std::string detailed = Ctl(kPlainUser, {"stat", "-d", "true"}).out;
  EXPECT_THAT(detailed, ContainsRegex("page-faults.*L1-dcache-loads.*LLC-load-misses"));
  EXPECT_THAT(detailed, Not(HasSubstr("dTLB")));
  EXPECT_THAT(Ctl(kPlainUser, {"stat", "-dd", "true"}).out, HasSubstr("dTLB-loads"));
}

TEST_F(HostHabits, ASnapshotSinceATimeHasOnlyTheLaterEvents) {
  Process target({Workload("steady_calls")}, {.user = kPlainUser, .interactive = true});
  ASSERT_TRUE(target.WaitForOut("ready"));
  ASSERT_EQ(Ctl(kPlainUser, {"trace", "-e", "syscalls:sys_enter_lseek", "-p", target.pid_text(),
                             "--detach", "ring"})
                .status,
            0);
  const auto snapshot = [&](Args args) {
    args.insert(args.begin(), {"session", "snapshot", "ring", "--format", "json"});
    return Ctl(kPlainUser, args).out;
  };
  ASSERT_TRUE(WaitUntil([&] { return RowsOfType(snapshot({}), "event").size() >= 20; }));
  ASSERT_EQ(Ctl(kPlainUser, {"session", "pause", "ring"}).status, 0);
  const std::string whole = snapshot({});
  const std::vector<Json> all = RowsOfType(whole, "event");
  const std::string since =
      fmt::format("{}ns", all[10]["time_ns"].get<uint64_t>() -
                              OnlyRowOfType(whole, "header")["start_ns"].get<uint64_t>());
  const std::string until =
      fmt::format("{}ns", all[15]["time_ns"].get<uint64_t>() -
                              OnlyRowOfType(whole, "header")["start_ns"].get<uint64_t>());
  const std::vector<Json> wanted(all.begin() + 10, all.begin() + 15);

  EXPECT_EQ(RowsOfType(snapshot({"--since", since, "--until", until}), "event"), wanted);
  snapshot({"--since", since, "--until", until, "-o", temp_.Path("part.tracer")});
  const std::string part =
      Tracerctl(kPlainUser, {"report", temp_.Path("part.tracer"), "--format", "json"}).out;
  EXPECT_EQ(RowsOfType(part, "event"), wanted);
  EXPECT_EQ(OnlyRowOfType(part, "summary")["delivered"], 5);
  EXPECT_GE(RowsOfType(snapshot({"--since", "-1h"}), "event").size(), all.size());
  EXPECT_THAT(RowsOfType(snapshot({"--until", "-1h"}), "event"), testing::IsEmpty());
}

TEST_F(HostHabits, NoNameMisleadsTheReadersOfPerfScript) {
  ProfileBuilder stream;
  stream.Samples(1, {"main", "a\nb"}, {.comm = "#x\n"});
  stream.Samples(1, {TestFrame("(anonymous namespace)::f").In("/my app")}, {.comm = " "});
  const std::string file = WriteRecording({&stream}, temp_.Path("a.tracer"));
  const std::string script = Tracerctl(kPlainUser, {"script", file}).out;
  const std::vector<std::string_view> lines = Split(script, '\n');
  ASSERT_EQ(lines.size(), 8) << script;
  EXPECT_TRUE(lines[0].starts_with("_x\\")) << script;
  EXPECT_TRUE(lines[4].starts_with("_  10/10 ")) << script;
  EXPECT_TRUE(lines[5].ends_with(" {anonymous namespace}::f+0x0 (/my_app)")) << script;
}

}  // namespace
}  // namespace tracerd::rig
