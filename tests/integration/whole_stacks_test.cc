// Stacks that tables alone do not unwind: under probes, in musl, in moved text and across stacks.
#include <filesystem>

#include "lib/binary/architecture.h"
#include "tests/rig/rig.h"
#include "tests/support/folded_profile.h"
#include "tests/support/slow_names.h"

namespace tracerd::rig {
namespace {

using ::testing::AnyOf;
using ::testing::Contains;
using ::testing::Each;
using ::testing::HasSubstr;
using ::testing::Not;

class WholeStacks : public DaemonTest {
 protected:
  FoldedProfile Folded(const Args& command) {
    Args words = {"profile", "--format", "folded", "--"};
    words.insert(words.end(), command.begin(), command.end());
    FoldedProfile profile(Ctl(kPlainUser, words));
    for (const std::string_view line : Lines(profile.notes)) {
      if (line.starts_with("wrote /tmp/perf-")) std::filesystem::remove(line.substr(6));
    }
    return profile;
  }

  // While a session of its own, which `verb` starts, launches and probes the program.
  FoldedProfile UnderProbes(const std::string& program, Args verb) {
    const std::string pid_file = temp_.Path("pid");
    verb.insert(verb.end(),
                {"--", "sh", "-c", R"(echo $$ >"$1" && exec "$0" calls 600)", program, pid_file});
    Process probes(daemon().CtlCommand(verb),
                   {.user = kRoot, .env = {"WORKLOAD_GATE=1"}, .interactive = true});
    EXPECT_TRUE(probes.WaitForOut("ready"));
    Process profile = StartCtl(
        kRoot, {"profile", "--format", "json", "-p", std::string(Trim(Contents(pid_file)))});
    EXPECT_TRUE(profile.WaitForOut("header"));
    probes.CloseInput();
    Outcome outcome = profile.Wait();
    EXPECT_EQ(probes.Wait().status, 0);
    std::string folded;
    for (const Json& sample : RowsOfType(outcome.out, "sample")) {
      std::string stack;
      for (const Json& frame : sample["stack"]) stack.insert(0, ";" + frame.value("function", ""));
      folded += (sample["stack_end"] == "complete" ? "" : "[truncated]") + stack + " 1\n";
    }
    outcome.out = folded;
    return FoldedProfile(outcome);
  }

  const std::string program_ = Workload("hard_stacks");
};
using HostWholeStacks = WholeStacks;

TEST_F(WholeStacks, UnderProbesOnEntriesReturnsAndTailCalls) {
  const FoldedProfile profile = UnderProbes(
      program_, {"latency", program_ + ":tiny", program_ + ":framed", program_ + ":tail"});
  EXPECT_GE(profile.WholeShare("", ";main;"), 0.95) << profile;
  EXPECT_GE(profile.WholeShare(";[uprobes]", ";main;repeat;"), 0.95) << profile;
  for (const char* function : {";tiny", ";framed", ";tail"}) {
    EXPECT_THAT(profile.With(function),
                Each(AnyOf(HasSubstr(";main;repeat;"), HasSubstr("[truncated]"))));
  }
}

TEST_F(WholeStacks, ThroughCodeThatKeepsItsWayBackBelowTheStackPointer) {
  SKIP_UNLESS(KernelAtLeast(5, 15), "before Linux 5.15, BPF cannot find the red zone");
  const FoldedProfile profile = Folded({Workload("red_zone"), "300"});
  EXPECT_GE(profile.WholeShare(";hidden_return", ";main;repeat;hidden_return"), 0.95) << profile;
}

TEST_F(WholeStacks, AReturnProbeCutsAStackOrLeavesItRight) {
  const std::string program = Workload("hard_stacks_fp");
  const FoldedProfile profile =
      UnderProbes(program, {"latency", "--uretprobe", program + ":repeat"});
  // While the kernel emulates the probed push, the stack pointer has moved and the program counter
  // has not. A sample taken then ends at its leaf.
  EXPECT_THAT(profile.With(";repeat"),
              Each(AnyOf(IsWholeWith(";main;repeat"), HasSubstr("[truncated];[uprobes];repeat"),
                         HasSubstr("[truncated];repeat"))));
}

TEST_F(WholeStacks, AHalfWrittenReturnAddressNamesNoCaller) {
  SKIP_UNLESS(&HostArchitecture() == &kX86_64, "only x86 has the return address on the stack");
  const std::vector<std::string> in_kernel =
      Folded({Workload("torn_return"), "300"}).With(";half_written;[kernel]");
  EXPECT_THAT(in_kernel, Contains(HasSubstr(";[truncated];half_written;")));
  EXPECT_THAT(in_kernel, Each(Not(HasSubstr("bystander"))));
}

TEST_F(HostWholeStacks, InMusl) {
  SKIP_WITHOUT_PROGRAM("musl-gcc");
  const std::string program = temp_.Path("musl");
  for (const char* linking : {"-pie", "-static"}) {
    OutputOf({"musl-gcc", "-O2", linking, "-I" + SourcePath(""), "-o", program,
              SourcePath("tests/workloads/hard_stacks.c")});
    for (const auto& [shape, frames] :
         {std::pair("library", ";main;sort;"), {"thread", ";sort;"}, {"signal", ";main;raise;"}}) {
      const FoldedProfile profile = Folded({program, shape, "200"});
      EXPECT_GE(profile.WholeShare("", frames), 0.9) << linking << profile;
      EXPECT_THAT(profile.With(";order"), Each(IsWholeWith(frames))) << linking;
    }
  }
  OutputOf({"strip", program});
  EXPECT_GE(Folded({program, "library", "200"}).WholeShare("", ""), 0.9);
  const Outcome outcome =
      Ctl(kPlainUser, {"profile", "--format", "json", "--", program, "library", "100"});
  EXPECT_THAT(outcome.out, HasSubstr(R"("stack_method":"inferred")"));
}

TEST_F(HostWholeStacks, InTextThatHasBeenMoved) {
  for (const char* name : {"hard_stacks", "hard_stacks_fixed", "hard_stacks_lld"}) {
    EXPECT_GE(Folded({Workload(name), "moved", "200"}).WholeShare("", ";main;spin"), 0.9) << name;

    Process running({Workload(name), "moved", "600000"},
                    {.user = kPlainUser, .env = {"WORKLOAD_GATE=1"}});
    ASSERT_TRUE(running.WaitForOut("ready"));
    Process profile =
        StartCtl(kPlainUser, {"profile", "--format", "json", "-p", running.pid_text()});
    EXPECT_TRUE(profile.WaitForOut(R"("function":"spin")")) << name;
    EXPECT_THAT(profile.Stop().out, Not(HasSubstr("[anon]"))) << name;
  }
}

TEST_F(HostWholeStacks, FromTheAlternateSignalStack) {
  EXPECT_THAT(Folded({program_, "other_stack", "200"}).With(";on_alarm;spin"),
              Each(HasSubstr(";[truncated];wait_for_signal;")));
  EXPECT_THAT(Folded({Workload("hard_stacks_fp"), "other_stack", "200"}).With(";on_alarm;spin"),
              Contains(IsWholeWith(";main;wait_for_signal;")));
}

TEST_F(HostWholeStacks, WhereGoSwitchesStacks) {
  SKIP_WITHOUT_PROGRAM("go");
  const std::string program = temp_.Path("switch");
  const Outcome build =
      RunProgram({"go", "build", "-o", program, SourcePath("tests/workloads/switch_stacks.go")},
                 {.env = {"GOCACHE=" + temp_.Path("cache")}});
  ASSERT_EQ(build.status, 0) << build;
  for (const std::string& copy : {program, WithSlowNames(temp_, program)}) {
    SCOPED_TRACE(copy);
    const FoldedProfile profile = Folded({copy});
    for (const auto& [leaf, callers] :
         {std::pair(";time.now", ";main.main;main.repeat;main.readClock;time.Now;"),
          {";runtime.Stack.func1",
           ";main.repeat;main.onSystemStack;runtime.Stack;runtime.systemstack"},
          {";spin_in_c", ";main.repeat;main.inC;main._Cfunc_spin_in_c"},
          {";main.spinInGo", ";main.repeat;main.throughC;main._Cfunc_call_back"},
          {";runtime.sigtrampgo", ";main.main;main.repeat;"}}) {
      EXPECT_GE(profile.WholeShare(leaf, callers), 0.8) << leaf;
    }
    EXPECT_THAT(profile.With(";runtime.Stack.func1"),
                Each(Not(testing::ContainsRegex("Stack.func1.*Stack.func1"))));
  }
}

TEST_F(HostWholeStacks, CodeInAMemfdIsNamedFromItsMap) {
  for (const char* name : {"doublemapper", "code-cache"}) {
    const FoldedProfile profile = Folded({Workload("hard_stacks_fp"), "memfd", "300", name});
    EXPECT_GE(profile.WholeShare("", ";main;run_generated;Counter.Down()"), 0.9) << profile;
  }
}

TEST_F(HostWholeStacks, AMapThatIsWrittenAtTheExitNamesEarlierSamples) {
  const FoldedProfile profile = Folded({Workload("hard_stacks_fp"), "late_map", "600"});
  EXPECT_GE(profile.WholeShare("", ";main;run_generated;Counter.Down()"), 0.9) << profile;
}

}  // namespace
}  // namespace tracerd::rig
