// Where the breakpoints are over a session's life: through pauses, past the budget, and as
// processes join and leave the target.
#include <sys/ptrace.h>

#include <filesystem>

#include "tests/integration/tracing.h"
#include "tests/rig/sanitizers.h"
#include "tests/support/kernel_state.h"
#include "tests/support/latency_rows.h"
#include "tests/support/probing.h"

namespace tracerd::rig {
namespace {

using testing::HasSubstr;

// A run of serve_calls.
class Server : public GatedProgram {
 public:
  Server(const User& user, const std::string& program) : GatedProgram(user, {program}) {}

  void Send(const std::string& command) {
    Write(command + "\n");
    ++commands_;
  }
  void Do(const std::string& command) {
    Send(command);
    EXPECT_TRUE(WaitForOut(fmt::format("done {}\n", commands_)));
  }
  int64_t NumberAfter(const std::string& word) const {
    return std::stoll(out().substr(out().rfind(word + " ") + word.size()));
  }

 private:
  int commands_ = 0;
};

class ProbeLifecycle : public TracingTest {
 protected:
  void Session(const User& user, const std::string& action) {
    const Outcome outcome = Ctl(user, {"session", action, "probes"});
    EXPECT_EQ(outcome.status, 0) << outcome;
  }
  void Detach(const User& user, const Args& args) {
    const Outcome outcome = Ctl(user, args + Args{"--detach", "probes"});
    EXPECT_EQ(outcome.status, 0) << outcome;
  }
  // It also ends the session.
  std::string Result(const User& user) {
    const std::string out = Ctl(user, {"session", "snapshot", "probes", "--format", "json"}).out;
    Session(user, "stop");
    return out;
  }
  uint64_t WorkCalls(const std::string& out) const {
    return CountOf(out, "latency", "work") + CountOf(out, "call_total", "work") +
           RowsOfType(out, "event").size();
  }
  bool IsIntact(pid_t pid) const { return CodeIsIntact(pid, program_); }

  const std::string program_ = temp_.Copy(Workload("serve_calls"), "server");
  const std::string work_ = program_ + ":work";
};
using HostProbeLifecycle = ProbeLifecycle;
using GuestProbeLifecycle = ProbeLifecycle;

TEST_F(ProbeLifecycle, APauseRemovesTheBreakpointsAndAResumeFindsAnOrphan) {
  const std::pair<User, Args> sessions[] = {{kRoot, {"latency", work_}},
                                            {kPlainUser, {"trace", "-e", "uretprobe:" + work_}}};
  for (const auto& [user, args] : sessions) {
    Server server(kPlainUser, program_);
    Detach(user, args + Args{"-p", server.pid_text(), "--paused"});
    EXPECT_TRUE(IsIntact(server.pid()));
    server.Do("call 100");
    Session(user, "resume");
    server.Do("call 3");
    Session(user, "pause");
    EXPECT_TRUE(IsIntact(server.pid()));
    server.Do("orphan");
    server.Do("call 100");
    const auto orphan = static_cast<pid_t>(server.NumberAfter("orphan"));
    Session(user, "resume");
    EXPECT_FALSE(IsIntact(orphan));
    server.Do("call 4");
    EXPECT_EQ(WorkCalls(Result(user)), 7);
    EXPECT_TRUE(WaitUntil([&] { return IsIntact(orphan); }));
    server.Finish();
  }
}

// A workload stands in for the daemon's last moment, which a kill from outside seldom hits.
TEST_F(ProbeLifecycle, ASweepRemovesTheBreakpointThatAKillDuringItsRemovalLeft) {
  Server server(kPlainUser, program_);
  Detach(kPlainUser, {"trace", "-e", "uprobe:" + work_, "-p", server.pid_text()});
  const pid_t dead = daemon().pid();
  daemon().Crash();
  ASSERT_TRUE(WaitUntil([&] { return IsIntact(server.pid()); }));
  for (const std::string& line : TracefsObjectsOf(dead)) {
    if (!line.starts_with("p:")) continue;
    const std::string id =
        Contents(TracefsPath(fmt::format("events/{}/id", Words(line)[0].substr(2))));
    EXPECT_EQ(RunProgram({Workload("killed_in_close"), id, server.pid_text()}).status,
              128 + SIGKILL);
  }
  server.Do("call 1");
  const bool was_intact = IsIntact(server.pid());
  daemon().Start();
  SKIP_IF(was_intact, "this kernel left no breakpoint");
  EXPECT_TRUE(IsIntact(server.pid()));
  server.Do("call 1");
  EXPECT_EQ(server.Finish().status, 0);
}

TEST_F(ProbeLifecycle, ASweepLeavesADebuggersBreakpointWhereAProbeWas) {
  const Server server(kPlainUser, program_);
  Detach(kPlainUser, {"trace", "-e", "uprobe:" + work_, "-p", server.pid_text()});
  ASSERT_FALSE(IsIntact(server.pid()));
  const LoadedCode probed = CodeOf(server.pid(), program_).value_or(LoadedCode());
  daemon().Crash();
  ASSERT_TRUE(WaitUntil([&] { return IsIntact(server.pid()); }));

  ASSERT_EQ(ptrace(PTRACE_SEIZE, server.pid(), 0, 0), 0);
  const Fd memory = Open(fmt::format("/proc/{}/mem", server.pid()), O_WRONLY).value();
  ASSERT_GT(pwrite(memory.get(), probed.in_memory.data(), probed.in_memory.size(), probed.address),
            0);
  daemon().Start();
  EXPECT_TRUE(CodeOf(server.pid(), program_).value_or(LoadedCode()).in_memory == probed.in_memory);
}

TEST_F(GuestProbeLifecycle, APauseUnhooksKernelFunctions) {
  const auto is_hooked = [] {
    // On arm64 a kprobe is a breakpoint, which ftrace does not list.
    const std::string hooks =
        Contents(TracefsPath("enabled_functions")) + Contents("/sys/kernel/debug/kprobes/list");
    return std::ranges::any_of(Lines(hooks), [](std::string_view hook) {
      return hook.find("null_lseek") != hook.npos && hook.find("[DISABLED]") == hook.npos;
    });
  };
  const Args sessions[] = {{"latency", "null_lseek", "--method", "fentry"},
                           {"latency", "null_lseek", "--method", "kprobe"},
                           {"latency", "null_lseek", "--method", "tracefs"},
                           {"trace", "-e", "kprobe:null_lseek"},
                           {"trace", "--function", "null_lseek"}};
  for (const Args& args : sessions) {
    GatedWorkload target(kRoot, "lseek_loop", {"5"});
    Detach(kRoot, args + Args{"-p", target.pid_text()});
    EXPECT_TRUE(is_hooked()) << args.back();
    Session(kRoot, "pause");
    EXPECT_TRUE(WaitUntil([&] { return !is_hooked(); })) << args.back();
    Session(kRoot, "resume");
    target.RunToEnd();
    const std::string out = Result(kRoot);
    EXPECT_EQ(CountOf(out, "latency", "null_lseek") + RowsOfType(out, "event").size(), 5) << out;
    EXPECT_TRUE(WaitUntil([&] { return !is_hooked(); })) << args.back();
  }
}

TEST_F(GuestProbeLifecycle, AFunctionTracerWaitsForTheFirstProcessOfItsUnit) {
  const TestCgroup unit("tracerd-test-empty.service");
  GatedWorkload target(kRoot, "lseek_loop", {"5"});
  Detach(kRoot, {"trace", "--function", "null_lseek", "--unit", "tracerd-test-empty"});
  unit.Take(target);
  // The session looks for its unit before it takes an order.
  Session(kRoot, "resume");
  Session(kRoot, "resume");
  target.RunToEnd();
  EXPECT_EQ(RowsOfType(Result(kRoot), "event").size(), 5);
}

TEST_F(ProbeLifecycle, PastTheBudgetTheHottestAreDetachedAndTheRestStayExact) {
  const std::pair<User, std::string> sessions[] = {{kRoot, "latency"}, {kPlainUser, "calls"}};
  for (const auto& [user, verb] : sessions) {
    Server server(kPlainUser, program_);
    // A guest counts the time for which its CPU was not emulated as the target's own, so there the
    // probes' share seems several times smaller.
    const Args budget = InGuest() ? Args{"--max-overhead", "5%"} : Args{};
    Process client =
        StartCtl(user, Args{verb, "--format", "json", program_ + ":hot", program_ + ":warm",
                            program_ + ":cold", work_, "-p", server.pid_text()} +
                           budget);
    ASSERT_TRUE(Armed(client));
    server.Send("hot");
    ASSERT_TRUE(client.WaitForOut("probes_detached"));
    server.Do("call 50");
    server.Finish();
    const Outcome outcome = client.Wait();
    const std::string type = verb == "calls" ? "call_total" : "latency";
    EXPECT_EQ(RowOf(outcome, type, "hot")["partial"], true) << outcome;
    EXPECT_EQ(RowOf(outcome, type, "warm")["partial"], true) << outcome;
    // A sanitized daemon is too slow for the hot function's records, and loses some of all kinds.
    if (DaemonIsSanitized()) continue;
    EXPECT_EQ(RowOf(outcome, type, "work")["partial"], false) << outcome;
    EXPECT_EQ(CountOf(outcome.out, type, "work"), 50) << outcome;
    EXPECT_EQ(CountOf(outcome.out, type, "cold"), server.NumberAfter("cold")) << outcome;
  }
}

TEST_F(HostProbeLifecycle, ATraceLosesItsBreakpointsPastTheBudget) {
  Server server(kPlainUser, program_);
  Process client = StartCtl(kPlainUser, JsonTrace({"-e", "uprobe:" + program_ + ":hot", "--view",
                                                   "count", "-p", server.pid_text()}));
  ASSERT_TRUE(Armed(client));
  server.Send("hot");
  EXPECT_TRUE(WaitUntil([&] { return IsIntact(server.pid()); }));
  EXPECT_THAT(client.Stop().out, HasSubstr("their results are partial: hot;"));
}

TEST_F(HostProbeLifecycle, TheBudgetCanBeLiftedAndACommandHasNone) {
  constexpr int kCalls = 100'000;
  Server server(kRoot, program_);
  Detach(kRoot, {"latency", work_, "-p", server.pid_text(), "--max-overhead", "100%"});
  server.Do(fmt::format("call {}", kCalls));
  EXPECT_EQ(WorkCalls(Result(kRoot)), kCalls);
  const Outcome launched =
      RunProgram(daemon().CtlCommand(JsonCommand("latency", {work_}, {program_})),
                 {.input = fmt::format("call {}\n", kCalls)});
  EXPECT_EQ(WorkCalls(launched.out), kCalls) << launched;
  EXPECT_THAT(launched.out, HasSubstr("probe_cost"));
  for (const char* wrong : {"0", "101%", "0.25", "lots"}) {
    EXPECT_EQ(Ctl(kRoot, {"calls", work_, "--max-overhead", wrong, "--", "true"}).status, 2);
  }
}

// However loaded the machine, the probes' stated cost lies within the program's own clock, and the
// duration must be what is left.
TEST_F(HostProbeLifecycle, ADurationLeavesOutTheCostOfNestedProbes) {
  for (const User& user : {kRoot, kPlainUser}) {
    Server server(kPlainUser, program_);
    Process client = StartCtl(user, {"latency", "--format", "json", program_ + ":outer", work_,
                                     "-p", server.pid_text(), "--max-overhead", "none"});
    ASSERT_TRUE(Armed(client));
    constexpr int64_t kCalls = 10'000, kLeastTrapNs = 100;
    server.Do(fmt::format("nest {}", kCalls));
    server.Finish();
    EXPECT_LT(LatencyOf(client.Wait(), "outer")["sum_ns"],
              server.NumberAfter("took") - 2 * kCalls * kLeastTrapNs);
  }
}

TEST_F(HostProbeLifecycle, CallsOnFibersAreTimedEachByItself) {
  for (const Args& options : {Args{}, Args{"--each"}}) {
    Server server(kRoot, program_);
    Process client = StartCtl(
        kRoot, Args{"latency", "--format", "json", program_ + ":request", "-p", server.pid_text()} +
                   options);
    ASSERT_TRUE(Armed(client));
    server.Do("fibers");
    server.Finish();
    const Outcome outcome = client.Wait();
    EXPECT_EQ(LatencyOf(outcome, "request")["count"], 20) << outcome;
    EXPECT_EQ(LatencyOf(outcome, "request")["unfinished"], 0);
    EXPECT_GE(LatencyOf(outcome, "request")["min_ns"], 2 * kMs);
    for (const Json& call : RowsOfType(outcome.out, "call")) {
      EXPECT_GE(call["duration_ns"].get<int64_t>() + kMs / 10, call["return_value"]) << call;
    }
  }
}

TEST_F(ProbeLifecycle, AnExcludedChildLosesEachBreakpointAtItsFirstTrap) {
  SKIP_UNLESS(KernelAtLeast(5, 13), "before Linux 5.13, --no-children is refused");
  Server server(kPlainUser, program_);
  Detach(kPlainUser, {"calls", work_, "-p", server.pid_text(), "--no-children"});
  server.Do("call 2");
  server.Do("orphan");
  server.Do("call 1");
  EXPECT_TRUE(IsIntact(static_cast<pid_t>(server.NumberAfter("orphan"))));
  EXPECT_EQ(WorkCalls(Result(kPlainUser)), 2);
  server.Finish();
}

TEST_F(GuestProbeLifecycle, BreakpointsFollowProcessesIntoACgroupAndLeaveThoseThatLeave) {
  const TestCgroup inside("inside"), outside("outside");
  for (const std::string verb : {"latency", "calls"}) {
    Server stays(kPlainUser, program_), moves(kPlainUser, program_);
    inside.Take(stays);
    Process client = StartCtl(kRoot, {verb, "--format", "json", work_, "-G", "inside"});
    ASSERT_TRUE(Armed(client));
    stays.Do("call 1");
    inside.Take(moves);
    ASSERT_TRUE(client.WaitForOut("probes_late"));
    moves.Do("call 20");
    outside.Take(moves);
    EXPECT_TRUE(WaitUntil([&] { return IsIntact(moves.pid()); }));
    moves.Do("call 4000");
    stays.Do("call 300");
    EXPECT_EQ(WorkCalls(client.Stop().out), 321);
  }
}

TEST_F(GuestProbeLifecycle, TheWholeHostIsProbedUntilAPause) {
  Server server(kPlainUser, program_);
  for (const std::string verb : {"latency", "calls"}) {
    Detach(kRoot, {verb, work_, "-a"});
    server.Do("call 6");
    Session(kRoot, "pause");
    EXPECT_TRUE(IsIntact(server.pid()));
    Session(kRoot, "resume");
    server.Do("call 2");
    EXPECT_EQ(WorkCalls(Result(kRoot)), 8);
  }
}

TEST_F(ProbeLifecycle, AProgramWhoseFileWasReplacedIsProbedInBothVersions) {
  Server old_version(kPlainUser, program_);
  ASSERT_EQ(rename(temp_.Copy(Workload("serve_calls_next"), "next").c_str(), program_.c_str()), 0);
  Server new_version(kPlainUser, program_);
  const auto count = [&](const User& user, const Args& args) {
    Detach(user, args + Args{"-p", old_version.pid_text() + "," + new_version.pid_text()});
    old_version.Do("call 30");
    new_version.Do("call 4");
    return WorkCalls(Result(user));
  };
  EXPECT_EQ(count(kPlainUser, {"calls", work_}), 34);
  ASSERT_EQ(unlink(program_.c_str()), 0);
  EXPECT_EQ(count(kRoot, {"latency", work_}), 34);
  if (!InGuest()) EXPECT_EQ(count(kPlainUser, {"trace", "-e", "uprobe:server:work"}), 34);
}

TEST_F(HostProbeLifecycle, AProgramIsFoundAfterItsLinkMovedOnOrItWasRenamed) {
  const std::filesystem::path folder = std::filesystem::path(program_).parent_path();
  const std::string current = folder / "current";
  std::filesystem::create_directory(folder / "next");
  temp_.Copy(Workload("serve_calls_next"), "next/server");
  std::filesystem::create_directory_symlink("next", current);
  Server server(kPlainUser, program_);
  const auto count = [&](const std::string& path) {
    Detach(kPlainUser, {"calls", path + ":work", "-p", server.pid_text()});
    server.Do("call 30");
    return WorkCalls(Result(kPlainUser));
  };
  EXPECT_EQ(count(current + "/server"), 30);
  std::filesystem::rename(program_, program_ + ".old");
  temp_.Copy(Workload("serve_calls_next"), "server");
  EXPECT_EQ(count(program_), 30);
}

TEST_F(HostProbeLifecycle, AFileThatIsReplacedDuringTheSessionMakesTheResultsIncomplete) {
  const std::string next = temp_.Copy(Workload("serve_calls_next"), "next");
  const Outcome outcome = Ctl(
      kRoot,
      JsonCommand("calls", {work_}, {"sh", "-c", "mv $1 $0; echo call 3 | $0", program_, next}));
  EXPECT_THAT(outcome.out, HasSubstr("file_replaced")) << outcome;
}

TEST_F(HostProbeLifecycle, TrapsOnOtherCpusCountAgainstTheBudget) {
  if (sysconf(_SC_NPROCESSORS_ONLN) < 2) GTEST_SKIP() << "it needs two CPUs";
  Server server(kPlainUser, program_);
  ASSERT_EQ(RunProgram({"taskset", "-p", "-c", "1", server.pid_text()}).status, 0);
  Process client = StartCtl(kPlainUser, JsonTrace({"-e", "uprobe:" + program_ + ":hot", "--cpu",
                                                   "0", "-p", server.pid_text()}));
  ASSERT_TRUE(Armed(client));
  server.Send("hot");
  EXPECT_TRUE(WaitUntil([&] { return IsIntact(server.pid()); }));
  EXPECT_THAT(RowsOfType(client.Stop().out, "event"), testing::IsEmpty());
}

TEST_F(HostProbeLifecycle, SaysWhenTheTargetHasNotLoadedTheFile) {
  Server server(kPlainUser, Workload("serve_calls"));
  EXPECT_THAT(Ctl(kPlainUser, {"calls", work_, "-p", server.pid_text(), "--", "true"}).err,
              HasSubstr("no process of the target has"));
}

}  // namespace
}  // namespace tracerd::rig
