// `latency` and `calls` on kernel functions, which need a guest's kprobes.
#include "tests/support/latency_rows.h"

namespace tracerd::rig {
namespace {

using testing::HasSubstr;

class GuestKernelLatency : public DaemonTest {
 protected:
  Outcome Time(const Args& options, Args arguments) {
    arguments.insert(arguments.begin(), Workload("call_shapes"));
    return Ctl(kRoot, JsonCommand("latency", options, arguments));
  }
};

class GuestLatencyMethod : public GuestKernelLatency,
                           public testing::WithParamInterface<std::string> {};
INSTANTIATE_TEST_SUITE_P(Guest, GuestLatencyMethod, testing::Values("fentry", "kprobe", "tracefs"),
                         [](const auto& info) { return info.param; });

TEST_P(GuestLatencyMethod, TimesSleepsAndAModuleAndNamesCallers) {
  ASSERT_EQ(RunProgram({"modprobe", "loop"}).status, 0);
  const Outcome outcome = Ctl(
      kRoot,
      JsonCommand("latency",
                  {"do_nanosleep", "loop_control_ioctl@loop", "--method", GetParam(), "--stack"},
                  {"sh", "-c", "losetup -f; " + Workload("call_shapes") + " nap 20 10"}));
  ASSERT_EQ(outcome.status, 0) << outcome;
  EXPECT_EQ(LatencyOf(outcome, "loop_control_ioctl")["count"], 1) << outcome;
  EXPECT_THAT(outcome.out, HasSubstr(R"("method":")" + GetParam()));
  Json row = LatencyOf(outcome, "do_nanosleep");
  EXPECT_EQ(row["count"], 20) << outcome;
  EXPECT_EQ(row["unfinished"], 0);
  EXPECT_GE(row["p50_ns"], 9 * kMs);
  EXPECT_LE(row["sum_ns"], WorkloadNs(outcome));
  Json call = RowOf(outcome, "call", "do_nanosleep");
  EXPECT_EQ(call["caller"], "hrtimer_nanosleep");
  EXPECT_EQ(call["comm"], "call_shapes");
  EXPECT_EQ(call["return_value"], 0);
  ASSERT_GE(call["stack"].size(), 3u) << outcome;
  EXPECT_EQ(call["stack"][0]["function"], "do_nanosleep");
  EXPECT_EQ(call["stack"][1]["function"], "hrtimer_nanosleep");
}

TEST_P(GuestLatencyMethod, TimesAHundredSleepersThatPassAFilter) {
  const Outcome outcome = Time(
      {"hrtimer_nanosleep", "--method", GetParam(), "--filter", "rqtp == 500000000 && arg2 == 1"},
      {"sleepers", "100", "500"});
  EXPECT_EQ(LatencyOf(outcome, "hrtimer_nanosleep")["count"], 100) << outcome;
}

// Timer interrupts arrive on both CPUs' idle tasks, which share tid 0.
TEST_P(GuestLatencyMethod, PairsInterruptsOnIdleTasks) {
  Process client = StartCtl(kRoot, {"latency", "hrtimer_interrupt", "--method", GetParam(),
                                    "--each", "-a", "--format", "json"});
  ASSERT_TRUE(client.WaitForOut(R"("tid":0,)"));
  const Outcome outcome = client.Stop();
  Json row = LatencyOf(outcome, "hrtimer_interrupt");
  // At most one on each CPU can be under way at the stop.
  EXPECT_NEAR(row.value("count", 0), RowsOfType(outcome.out, "call").size(), 2);
  EXPECT_LE(row["unfinished"], 2);
}

TEST_F(GuestKernelLatency, ListsTheChosenAndTheSkipped) {
  // If the host pauses the guest, a nap can be over before the task has left its CPU.
  const Outcome outcome = Time({"finish_task_switch", "sched_clock*"}, {"nap", "20", "5"});
  ASSERT_EQ(outcome.status, 0) << outcome;
  int switches = 0;
  for (const Json& row : RowsOfType(outcome.out, "latency")) {
    const std::string name = row["function"];
    EXPECT_THAT(name, testing::Not(HasSubstr(".cold")));
    if (name.starts_with("finish_task_switch")) switches += row["count"].get<int>();
  }
  EXPECT_GE(switches, 3);
  EXPECT_THAT(outcome.out, HasSubstr("notrace"));
}

TEST_F(GuestKernelLatency, ProbesEveryCopyOfAName) {
  const std::string copies = RunProgram({"grep", "-c", " [tT] name_show$", "/proc/kallsyms"}).out;
  ASSERT_GT(std::stoi(copies), 1);
  const Outcome outcome = Time({"name_show@vmlinux", "--method", "tracefs"}, {});
  ASSERT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.out, HasSubstr("name_show; name_show"));
}

TEST_F(GuestKernelLatency, RefusesWithReasons) {
  EXPECT_THAT(Time({"vfs_raed"}, {}).err, HasSubstr("did you mean vfs_read"));
  EXPECT_THAT(Time({"get_kprobe", "--method", "tracefs"}, {}).err, HasSubstr("blacklist"));
}

TEST_F(GuestKernelLatency, CountsTheCallsOfChildrenByCaller) {
  const std::string program = Workload("call_shapes");
  const Outcome outcome =
      Ctl(kRoot, JsonCommand("calls", {"do_nanosleep"},
                             {"sh", "-c", program + " nap 7 1; " + program + " nap 5 1"}));
  Json row = RowOf(outcome, "call_count", "do_nanosleep");
  EXPECT_EQ(row["count"], 12) << outcome;
  EXPECT_EQ(row["caller"], "hrtimer_nanosleep");
}

}  // namespace
}  // namespace tracerd::rig
