// A probe never changes what a program does, and never touches a process outside the target: for
// each verb, kind of probe and scope, on each kernel that the suite runs on.
#include <deque>

#include "tests/integration/tracing.h"
#include "tests/support/latency_rows.h"
#include "tests/support/probing.h"

namespace tracerd::rig {
namespace {

enum Aim { kOwnProcesses, kAnyProcesses, kCgroup };

struct Way {
  std::string name;
  Args verb;
  // Goes before each PATH:FUNC. With one, each is the value of an -e.
  std::string prefix;
};

const Way kUprobe = {"Uprobe", {"trace"}, "uprobe:"};
const Way kUretprobe = {"Uretprobe", {"trace"}, "uretprobe:"};
const Way kUsdt = {"Usdt", {"trace"}, "usdt:"};
const Way kLatency = {"Latency", {"latency"}};
const Way kEachCall = {"EachCall", {"latency", "--each"}};
const Way kCalls = {"Calls", {"calls"}};
const Way kExplicitUretprobe = {"ExplicitUretprobe", {"latency", "--uretprobe"}};

struct Program {
  Args command;
  Args functions;
  // Untraced.
  std::string output;
  int status = 0;
};

class ProbeSafety : public TracingTest, public testing::WithParamInterface<std::tuple<Way, Aim>> {
 protected:
  // Copies, so that no other process on the machine maps the probed files.
  std::vector<Program> ProgramsFor(const Way& way) {
    // The shell's `return` leaves by longjmp, and make_child returns in two processes.
    constexpr char kScript[] =
        "echo ready; read x; f() { return 7; }; f; echo $? $(echo a); exit 5";
    std::vector<Program> programs = {
        {{temp_.Copy(Workload("call_throw"), "throws")},
         way.prefix == "usdt:" ? Args{"shop:checkout"} : Args{"shop::Checkout", "pass_through"},
         "ready\ncaught 5\n"},
        {{temp_.Copy("/bin/bash", "shell"), "-c", kScript},
         {"return_builtin", "make_child", "execute_command"},
         "ready\n7 a\n",
         5},
        {{temp_.Copy(Workload("probed_go"), "go")}, {"main.descend"}, "ready\n66 go 820\n", 3}};
    // Only the first has markers, and a uretprobe is refused for the last.
    programs.resize(way.prefix == "usdt:" ? 1 : way.name == kExplicitUretprobe.name ? 2 : 3);
    return programs;
  }

  static void ExpectUntracedResult(GatedProgram& process, const Program& program) {
    const Outcome outcome = process.Finish();
    EXPECT_EQ(outcome.out, program.output) << outcome;
    EXPECT_EQ(outcome.status, program.status) << outcome;
  }
};

TEST_P(ProbeSafety, TargetsAndBystandersGiveTheirUntracedResults) {
  const auto& [way, aim] = GetParam();
  const std::vector<Program> programs = ProgramsFor(way);
  std::optional<TestCgroup> cgroup;
  if (aim == kCgroup) cgroup.emplace("probed");
  std::deque<GatedProgram> targets, bystanders;
  Args args = way.verb + Args{"--format", "json", "--max-overhead", "none"};
  for (const Program& program : programs) {
    targets.emplace_back(kPlainUser, program.command);
    bystanders.emplace_back(kOtherUser, program.command);
    if (cgroup) cgroup->Take(targets.back());
    args = args + (cgroup ? Args{"-G", "probed"} : Args{"-p", targets.back().pid_text()});
    for (const std::string& function : program.functions) {
      if (!way.prefix.empty()) args.emplace_back("-e");
      args.push_back(way.prefix + program.command[0] + ":" + function);
    }
  }
  Process client = StartCtl(aim == kOwnProcesses ? kPlainUser : kRoot, args);
  ASSERT_TRUE(Armed(client));
  // The kernel plants breakpoints in another way in a file that is mapped later.
  bystanders.emplace_back(kOtherUser, programs[0].command);

  for (size_t i = 0; i < bystanders.size(); ++i) {
    const Program& program = programs[i % programs.size()];
    EXPECT_TRUE(CodeIsIntact(bystanders[i].pid(), program.command[0])) << program.command[0];
    ExpectUntracedResult(bystanders[i], program);
  }
  for (size_t i = 0; i < programs.size(); ++i) {
    EXPECT_FALSE(CodeIsIntact(targets[i].pid(), programs[i].command[0])) << programs[i].command[0];
    if (way.name == kExplicitUretprobe.name) {
      targets[i].Finish();
    } else {
      ExpectUntracedResult(targets[i], programs[i]);
    }
  }
  const Outcome outcome = cgroup ? client.Stop() : client.Wait();
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_GT(OnlyRowOfType(outcome.out, "summary")["delivered"], 0) << outcome;
}

std::string NameOf(const testing::TestParamInfo<std::tuple<Way, Aim>>& test) {
  constexpr const char* kAims[] = {"ScopeOwn", "ScopeHost", "Cgroup"};
  return std::get<0>(test.param).name + kAims[std::get<1>(test.param)];
}

using testing::Combine;
using testing::Values;
INSTANTIATE_TEST_SUITE_P(Safe, ProbeSafety,
                         Combine(Values(kUprobe, kUretprobe, kUsdt, kLatency, kCalls),
                                 Values(kOwnProcesses, kAnyProcesses)),
                         NameOf);
INSTANTIATE_TEST_SUITE_P(Root, ProbeSafety,
                         Combine(Values(kEachCall, kExplicitUretprobe), Values(kAnyProcesses)),
                         NameOf);
INSTANTIATE_TEST_SUITE_P(Guest, ProbeSafety,
                         Combine(Values(kUprobe, kUretprobe, kUsdt, kLatency, kCalls,
                                        kExplicitUretprobe),
                                 Values(kCgroup)),
                         NameOf);

using LaunchedProbes = ProbeSafety;

TEST_P(LaunchedProbes, LeaveTheResultOfACommandAlone) {
  const auto& [way, aim] = GetParam();
  for (const Program& program : ProgramsFor(way)) {
    Args args = way.verb + Args{"-o", "/dev/null", "--format", "json"};
    for (const std::string& function : program.functions) {
      if (!way.prefix.empty()) args.emplace_back("-e");
      args.push_back(way.prefix + program.command[0] + ":" + function);
    }
    const Outcome outcome =
        Ctl(aim == kOwnProcesses ? kPlainUser : kRoot, args + Args{"--"} + program.command);
    EXPECT_THAT(outcome.out, testing::EndsWith(program.output.substr(strlen("ready\n"))))
        << outcome;
    EXPECT_EQ(outcome.status, program.status) << outcome;
  }
}

INSTANTIATE_TEST_SUITE_P(Host, LaunchedProbes,
                         Combine(Values(kUretprobe, kLatency),
                                 Values(kOwnProcesses, kAnyProcesses)),
                         NameOf);

using MovedCode = TracingTest;

TEST_F(MovedCode, LosesItsBreakpointsSoThatTheProgramSurvives) {
  const std::string program = temp_.Copy(Workload("hard_stacks"), "moves");
  const std::pair<User, std::string> sessions[] = {{kRoot, "latency"}, {kPlainUser, "calls"}};
  for (const auto& [user, verb] : sessions) {
    const Outcome outcome =
        Ctl(user, JsonCommand(verb, {program + ":spin"}, {program, "moved", "10"}));
    EXPECT_EQ(outcome.status, 0) << outcome;
    EXPECT_THAT(outcome.out, testing::HasSubstr("code_moved"));
  }
}

TEST_F(MovedCode, IsRefusedInARunningProcess) {
  const std::string program = temp_.Copy(Workload("hard_stacks"), "moves");
  GatedProgram target(kPlainUser, {program, "moved", "10"});
  EXPECT_THAT(Ctl(kPlainUser, {"calls", program + ":spin", "-p", target.pid_text()}).err,
              testing::HasSubstr("has moved the code of"));
  EXPECT_EQ(target.Finish().status, 0);
}

using ReturnProbes = TracingTest;
using HostReturnProbes = TracingTest;

TEST_F(ReturnProbes, DoNotReachTheTargetOfAnotherSession) {
  const std::string program = temp_.Copy(Workload("call_throw"), "throws");
  GatedProgram exempt(kRoot, {program});
  GatedProgram other(kPlainUser, {program});
  Process rewriting = StartCtl(kRoot, {"latency", "--uretprobe", "--format", "json",
                                       program + ":pass_through", "-p", exempt.pid_text()});
  ASSERT_TRUE(Armed(rewriting));
  Process counting = StartCtl(
      kPlainUser, {"calls", "--format", "json", program + ":pass_through", "-p", other.pid_text()});
  if (KernelAtLeast(6, 13)) {
    ASSERT_TRUE(Armed(counting));
  } else {
    EXPECT_THAT(counting.Wait().err,
                testing::HasSubstr("another session probes the same function"));
  }
  EXPECT_EQ(other.Finish().status, 0);
}

TEST_F(HostReturnProbes, OfTheKernelAreRefusedForAPartOfAProcessTree) {
  const std::string program = temp_.Copy(Workload("call_throw"), "throws");
  GatedProgram target(kRoot, {program});
  for (const Args& part :
       {Args{"-t", target.pid_text()}, {"--no-children", "-p", target.pid_text()}}) {
    const Outcome outcome =
        Ctl(kRoot, Args{"latency", "--uretprobe", program + ":pass_through"} + part);
    EXPECT_THAT(outcome.err, testing::HasSubstr("cannot go with -t or --no-children"));
  }
  EXPECT_EQ(target.Finish().status, 0);
}

TEST_F(HostReturnProbes, ShowAForkReturningInBothProcesses) {
  const std::vector<Json> events = Events(
      kPlainUser, {"-e", "uretprobe:libc:fork(retval:s32)", "--", "bash", "-c", "(:); true"});
  EXPECT_THAT(FieldValues(events, "retval"), testing::UnorderedElementsAre(0, testing::Gt(0)));
}

TEST_F(HostReturnProbes, GiveOnlyTheCallsThatReturnedWithTheirResults) {
  const std::string program = Workload("call_throw");
  for (const User& user : {kPlainUser, kRoot}) {
    const std::vector<Json> events =
        Events(user, {"-e", "uretprobe:" + program + ":pass_through(retval:s32)", "-e",
                      "uprobe:" + program + ":pass_through", "--filter", "__probe_ip != 0", "-e",
                      "uretprobe:" + program + ":_start", "--", program});
    std::vector<Json> returns;
    std::ranges::copy_if(events, std::back_inserter(returns),
                         [](const Json& event) { return event["fields"].contains("retval"); });
    EXPECT_EQ(events.size(), 15);
    ASSERT_THAT(FieldValues(returns, "retval"), testing::ElementsAre(1, 2, 3, 4, 5));
    EXPECT_EQ(returns[0]["fields"]["__probe_func"], events[0]["fields"]["__probe_ip"]);
    EXPECT_EQ(returns[0]["fields"].size(), 3) << returns[0];
  }
}

TEST_F(HostReturnProbes, GiveNoResultForACallThatEndsByAJump) {
  const std::string program = Workload("call_shapes");
  const std::vector<Json> events =
      Events(kPlainUser, {"-e", "uretprobe:" + program + ":tail_to_*", "--", program, "tail", "1"});
  ASSERT_EQ(events.size(), 3);
  EXPECT_EQ(events[0]["fields"]["retval"], "0x2") << events[0];
  EXPECT_FALSE(events[1]["fields"].contains("retval")) << events[1];
  const Outcome timed = Ctl(kPlainUser, {"latency", program + ":tail_to_libc", "--each", "--format",
                                         "json", "--", program, "tail", "1"});
  EXPECT_TRUE(OnlyRowOfType(timed.out, "call")["return_value"].is_null()) << timed;
}

}  // namespace
}  // namespace tracerd::rig
