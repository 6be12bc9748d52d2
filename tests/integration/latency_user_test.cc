// `latency` on user functions. Durations are held between the sleeps in them and the workload's own
// clock, so load cannot fail a test.
#include <sys/stat.h>

#include "tests/support/latency_rows.h"
#include "tests/support/sessions.h"

namespace tracerd::rig {
namespace {

using testing::HasSubstr;

class UserLatency : public DaemonTest {
 protected:
  // Each of `options` that starts with ':' is a function of `program`.
  Outcome Time(const User& user, const std::string& program, Args options, Args arguments = {}) {
    const std::string path = program.starts_with('/') ? program : Workload(program);
    for (std::string& option : options) {
      if (option.starts_with(':')) option = path + option;
    }
    arguments.insert(arguments.begin(), path);
    return Ctl(user, JsonCommand("latency", options, arguments));
  }

  static void ExpectCalls(const Outcome& outcome, const std::string& function, int count,
                          int unfinished = 0) {
    ASSERT_EQ(outcome.status, 0) << outcome;
    Json row = LatencyOf(outcome, function);
    EXPECT_EQ(row["count"], count) << function << outcome;
    EXPECT_EQ(row["unfinished"], unfinished) << function << outcome;
  }

  // Root's calls are paired by BPF, and a plain user's by the daemon.
  const std::vector<User> users_ = {kRoot, kPlainUser};
};
using HostUserLatency = UserLatency;

TEST_F(HostUserLatency, TimesSleepsInBothScopes) {
  for (const User& user : users_) {
    const Outcome outcome = Time(user, "call_shapes", {":nap"}, {"nap", "20", "10"});
    ExpectCalls(outcome, "nap", 20);
    Json row = LatencyOf(outcome, "nap");
    EXPECT_GE(row["min_ns"], 10 * kMs);
    EXPECT_LE(row["sum_ns"], WorkloadNs(outcome));
    EXPECT_THAT(outcome.out,
                HasSubstr(user.uid == 0 ? R"("paired_in":"kernel")" : R"("paired_in":"daemon")"));
  }
}

TEST_F(HostUserLatency, AUretprobeIsForScopeHost) {
  ExpectCalls(Time(kRoot, "call_shapes", {":nap", "--uretprobe"}, {"nap", "5", "1"}), "nap", 5);
  const Outcome each =
      Time(kRoot, "call_shapes", {":nap", "--uretprobe", "--each"}, {"nap", "1", "1"});
  EXPECT_EQ(RowOf(each, "call", "nap")["caller"], "main");
  const Outcome refused = Time(kPlainUser, "call_shapes", {":nap", "--uretprobe"});
  EXPECT_NE(refused.status, 0);
  EXPECT_THAT(refused.err, HasSubstr("a uretprobe"));
}

TEST_F(UserLatency, ASandboxedProcessSurvives) {
  for (const User& user : users_) {
    ExpectCalls(Time(user, "call_shapes", {":tick"}, {"sandbox", "10"}), "tick", 10);
  }
}

TEST_F(HostUserLatency, EachLevelOfARecursionHasItsOwnTime) {
  const Outcome outcome =
      Time(kPlainUser, "call_shapes_O0", {":recurse", "--each"}, {"recurse", "5", "10"});
  const std::vector<Json> calls = RowsOfType(outcome.out, "call");
  ASSERT_EQ(calls.size(), 5u) << outcome;
  uint64_t inner_ns = 0;
  for (const Json& call : calls) {
    EXPECT_GE(call["duration_ns"], inner_ns + 10 * kMs);
    EXPECT_EQ(call["caller"], &call == &calls.back() ? "main" : "recurse");
    inner_ns = call["duration_ns"];
  }
  EXPECT_LE(inner_ns, WorkloadNs(outcome));
}

TEST_F(HostUserLatency, RecursionHasNoBound) {
  for (const User& user : users_) {
    ExpectCalls(Time(user, "call_shapes_O0", {":recurse"}, {"recurse", "300"}), "recurse", 300);
  }
}

TEST_F(HostUserLatency, TailCallsAreTimed) {
  for (const std::string program : {"call_shapes", "call_shapes_gcc"}) {
    for (const User& user : users_) {
      const Outcome outcome = Time(user, program, {":tail_to_*", ":nap"}, {"tail", "6", "2"});
      for (const char* function : {"tail_to_nap", "tail_to_libc", "tail_to_pointer"}) {
        ExpectCalls(outcome, function, 6);
      }
      ExpectCalls(outcome, "nap", 12);
      EXPECT_GE(LatencyOf(outcome, "tail_to_nap")["min_ns"], 2 * kMs);
    }
    ExpectCalls(Time(kRoot, program, {":maybe_tail_to_libc"}, {"tail", "6"}), "maybe_tail_to_libc",
                6);
    const Outcome through_switch = Time(kRoot, program, {":choose"}, {"switch", "12", "2"});
    ExpectCalls(through_switch, "choose", 12);
    EXPECT_GE(LatencyOf(through_switch, "choose")["min_ns"], 2 * kMs);
  }
}

TEST_F(HostUserLatency, ALoopToTheFirstInstructionIsNoCall) {
  ExpectCalls(Time(kRoot, "call_shapes", {":count_down"}, {"loop", "7"}), "count_down", 7);
}

TEST_F(HostUserLatency, CallsThatThrowOrLeapAreUnfinished) {
  for (const User& user : users_) {
    const Outcome outcome = Time(user, "call_throw", {":shop::Checkout", ":pass_through", ":main"});
    ExpectCalls(outcome, "shop::Checkout(int)", 5, 5);
    ExpectCalls(outcome, "pass_through", 5, 5);
    ExpectCalls(outcome, "main", 1);
    ExpectCalls(Time(user, "call_shapes", {":leap_if_odd"}, {"longjmp", "10"}), "leap_if_odd", 5,
                5);
  }
}

TEST_F(HostUserLatency, GoSurvivesItsStacksMoving) {
  SKIP_WITHOUT_PROGRAM("go");
  const std::string program = temp_.Path("grow_stack");
  const Outcome built =
      RunProgram({"go", "build", "-o", program, SourcePath("tests/workloads/grow_stack.go")},
                 {.env = {"GOCACHE=" + temp_.Path("cache")}});
  ASSERT_EQ(built.status, 0) << built;
  for (const User& user : users_) {
    const Outcome outcome = Time(user, program, {":main.descend"});
    ExpectCalls(outcome, "main.descend", 400);
    EXPECT_THAT(outcome.err, HasSubstr("sum 20200"));
    // Each sleeps for 50 ms. The outermost has the estimated cost of 200 hits taken off.
    EXPECT_GE(LatencyOf(outcome, "main.descend")["min_ns"], 40 * kMs);
  }
  ExpectCalls(Time(kRoot, program, {":main.descend", "--filter", "arg1 == 1"}), "main.descend", 4);
  EXPECT_THAT(Time(kRoot, program, {":main.descend", "--uretprobe"}).err, HasSubstr("would crash"));
}

TEST_F(HostUserLatency, FiltersAgreeInTheKernelAndTheDaemon) {
  for (const User& user : users_) {
    const Args filter = {":tick", "--filter",
                         "(arg1 < -2 && arg1 >= -8 && !(arg1 & 1)) || arg1_32 == -11"};
    ExpectCalls(Time(user, "call_shapes", filter, {"negative", "20"}), "tick", 4);
  }
  EXPECT_THAT(Time(kRoot, "call_shapes", {":tick", "--filter", "arg9 > 1"}).err, HasSubstr("arg9"));
}

TEST_F(HostUserLatency, ListsSlowCallsWithValuesAndStacks) {
  const Outcome values =
      Time(kPlainUser, "call_shapes", {":nap", ":tick", "--slower-than", "3ms"}, {"nap", "3", "3"});
  const std::vector<Json> calls = RowsOfType(values.out, "call");
  ASSERT_EQ(calls.size(), 3u) << values;
  EXPECT_EQ(calls[2]["return_value"], 4);
  EXPECT_EQ(calls[2]["comm"], "call_shapes");
  ExpectCalls(Time(kRoot, "call_shapes", {":tick", "--slower-than", "1h"}, {"tick", "9"}), "tick",
              0);

  const Outcome stacks = Time(kPlainUser, "call_shapes_gcc", {":tick", "--stack"}, {"nested", "1"});
  const Json stack = RowOf(stacks, "call", "tick")["stack"];
  ASSERT_GE(stack.size(), 4u) << stacks;
  for (size_t i = 0; const char* function : {"tick", "inner", "outer", "main"}) {
    EXPECT_EQ(stack[i++]["function"], function);
  }
}

TEST_F(HostUserLatency, KeepsGroupsApart) {
  for (const User& user : users_) {
    const Outcome pids = Time(user, "call_shapes", {":tick", "--by", "pid"}, {"siblings", "1"});
    std::multiset<int> counts;
    for (const Json& row : RowsOfType(pids.out, "latency")) counts.insert(row["count"].get<int>());
    EXPECT_THAT(counts, testing::ElementsAre(10, 20, 30, 40, 50, 60, 70, 80)) << pids;
    const Outcome comms = Time(user, "call_shapes", {":tick", "--by", "comm"}, {"tick", "3"});
    EXPECT_EQ(LatencyOf(comms, "tick")["comm"], "call_shapes");
  }
  const Outcome callers = Time(kRoot, "call_shapes", {":tick", "--by", "caller"}, {"nested", "3"});
  EXPECT_EQ(LatencyOf(callers, "tick")["caller"], "inner");
}

TEST_F(HostUserLatency, IntervalsAddUpAndReplay) {
  for (const User& user : users_) {
    const std::string recording = temp_.Path(std::to_string(user.uid) + ".tracer");
    ASSERT_EQ(
        Time(user, "call_shapes", {":nap", "-I", "20", "-o", recording}, {"nap", "30", "5"}).status,
        0);
    const Outcome replay = Tracerctl(user, {"report", recording, "--format", "json"});
    int count = 0;
    std::set<uint64_t> times;
    for (const Json& row : RowsOfType(replay.out, "latency")) {
      count += row["count"].get<int>();
      EXPECT_TRUE(times.insert(row["time_ns"].get<uint64_t>()).second);
    }
    EXPECT_EQ(count, 30) << replay;
    EXPECT_THAT(Tracerctl(user, {"report", recording}).out, HasSubstr("method: uprobe"));
    EXPECT_THAT(Tracerctl(user, {"report", recording, "--format", "csv"}).out,
                testing::StartsWith("host,time_ns,function,"));
  }
}

TEST_F(HostUserLatency, FindsALibraryByItsShortName) {
  const Outcome outcome = Ctl(kPlainUser, JsonCommand("latency", {"libc:getppid"},
                                                      {Workload("call_shapes"), "getppid", "11"}));
  ExpectCalls(outcome, "getppid", 11);
}

TEST_F(HostUserLatency, GoesOnAfterOneOfTwoProcessesExits) {
  const std::string program = Workload("call_shapes");
  GatedWorkload first(kRoot, "call_shapes", {"tick", "3"});
  GatedWorkload second(kRoot, "call_shapes", {"tick", "4"});
  Process client = StartCtl(kRoot, {"latency", "--format", "json", program + ":tick", "-p",
                                    first.pid_text() + "," + second.pid_text()});
  ASSERT_TRUE(client.WaitForOut("header"));
  for (Process* process : {&first, &second}) {
    process->CloseInput();
    process->Wait();
  }
  ExpectCalls(client.Wait(), "tick", 7);
}

TEST_F(HostUserLatency, AttachesToAProcessWhoseFirstThreadHasExited) {
  const std::string program = Workload("call_shapes");
  for (const User& user : users_) {
    GatedWorkload target(user, "call_shapes", {"leaderless", "5"});
    ASSERT_TRUE(WaitUntil([&] {
      return Contents("/proc/" + target.pid_text() + "/stat").find(") Z ") != std::string::npos;
    }));
    Process client = StartCtl(user, {"latency", "--format", "json", program + ":tick",
                                     "libc:getppid", "-p", target.pid_text()});
    ASSERT_TRUE(client.WaitForOut("header"));
    target.CloseInput();
    target.Wait();
    ExpectCalls(client.Wait(), "tick", 5);
  }
}

TEST_F(HostUserLatency, TheViewOfEachCallAsksForTheCalls) {
  const Outcome outcome =
      Time(kPlainUser, "call_shapes", {":tick", "--view", "each"}, {"tick", "3"});
  EXPECT_EQ(RowsOfType(outcome.out, "call").size(), 3u) << outcome;
}

TEST_F(HostUserLatency, RefusesWhatItCannotProbe) {
  const auto refusal = [&](const User& user, const std::string& function) {
    const Outcome outcome = Ctl(user, {"latency", function, "--", "true"});
    EXPECT_EQ(outcome.status, 125) << outcome;
    return outcome.err;
  };
  const std::string program = Workload("call_shapes");
  EXPECT_THAT(refusal(kRoot, program + ":recurze"), HasSubstr("did you mean recurse?"));
  EXPECT_THAT(refusal(kRoot, program + ":Sandbox"), HasSubstr("inlined"));
  EXPECT_THAT(refusal(kRoot, "libc:*"), HasSubstr("too many functions"));
  EXPECT_THAT(refusal(kRoot, "libc:strlen"), HasSubstr("IFUNC"));
  EXPECT_THAT(refusal(kPlainUser, "vfs_read"), HasSubstr("host"));
  for (const User& user : users_) {
    EXPECT_THAT(refusal(user, "tail_to_nap"), HasSubstr("PATH:FUNC"));
  }
  const std::string privileged = temp_.Copy(program, "privileged", 0755 | S_ISGID);
  EXPECT_THAT(refusal(kPlainUser, privileged + ":tick"), HasSubstr("gains privileges"));
  EXPECT_EQ(Ctl(kRoot, {"latency", "f", "--by", "colour", "--", "true"}).status, 2);
}

}  // namespace
}  // namespace tracerd::rig
