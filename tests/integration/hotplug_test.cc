// A machine whose CPUs have gaps: one that is offline, one that leaves and returns, and four
// sockets with nothing in them.
#include "daemon/host/cpus.h"
#include "tests/support/sessions.h"

namespace tracerd::rig {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pair;

constexpr int kSeeks = 50;

class GuestHotplug : public DaemonTest {
 protected:
  void SetUp() override {
    SKIP_IF(PresentCpus().size() != 4 || PossibleCpus().size() != 8,
            "it needs a guest with -c 4,maxcpus=8 -a possible_cpus=8");
    SetOnline(1, false);
  }
  void TearDown() override {
    for (const uint32_t cpu : PresentCpus()) {
      if (cpu != 0) SetOnline(cpu, true);
    }
  }

  static void SetOnline(uint32_t cpu, bool online) {
    const std::string file = fmt::format("/sys/devices/system/cpu/cpu{}/online", cpu);
    EXPECT_EQ(WriteFile(file, online ? "1" : "0"), OkStatus());
  }
  static std::string SeekOn(int cpu) {
    return fmt::format("taskset -c {} {} {}", cpu, Workload("lseek_loop"), kSeeks);
  }

  // Seeks on CPUs 2 and 3, cycles CPU 2, and seeks there again once the client has said `resumed`.
  Outcome MeasureACycle(const Args& args, std::string_view resumed) {
    Process client = StartCtl(kRoot, args + Args{"-a", "--format", "json"});
    EXPECT_TRUE(client.WaitForOut("header"));
    EXPECT_EQ(RunProgram({"sh", "-c", SeekOn(2) + " && " + SeekOn(3)}).status, 0);
    SetOnline(2, false);
    SetOnline(2, true);
    EXPECT_TRUE(client.WaitForOut(resumed));
    EXPECT_EQ(RunProgram({"sh", "-c", SeekOn(2)}).status, 0);
    const Outcome outcome = client.Stop();
    EXPECT_EQ(outcome.status, 0) << outcome;
    return outcome;
  }

  static std::map<int, int> SeeksByCpu(const Outcome& outcome, std::string_view type) {
    std::map<int, int> seeks;
    for (const Json& row : RowsOfType(outcome.out, type)) {
      if (row["comm"] == "lseek_loop") ++seeks[row["cpu"]];
    }
    return seeks;
  }
};

TEST_F(GuestHotplug, CountersCoverTheOnlineCpusAndResume) {
  const Outcome outcome = MeasureACycle({"stat", "-e", kLseek, "--per-cpu"},
                                        "CPU 2 is online and counted, after a gap");
  std::map<int, int> seeks;
  for (const Json& row : RowsOfType(outcome.out, "counter")) seeks[row["cpu"]] = row["value"];
  // The shell and the dynamic loader may seek a little too.
  const auto about = [](int count) {
    return testing::AllOf(testing::Ge(count), testing::Lt(count + kSeeks));
  };
  EXPECT_THAT(seeks,
              ElementsAre(testing::Key(0), Pair(2, about(2 * kSeeks)), Pair(3, about(kSeeks))));
}

TEST_F(GuestHotplug, SamplingResumesAndReportsTheGap) {
  const Outcome outcome =
      MeasureACycle({"profile", "-e", kLseek, "--view", "samples"}, "CPU 2 came online");
  EXPECT_THAT(SeeksByCpu(outcome, "sample"), ElementsAre(Pair(2, 2 * kSeeks), Pair(3, kSeeks)));
  EXPECT_EQ(OnlyRowOfType(outcome.out, "summary")["unknown_loss"], true);
}

TEST_F(GuestHotplug, AnInstanceKeepsItsBufferAndHasNoGap) {
  const Outcome outcome = MeasureACycle({"trace", "-e", kLseek}, "header");
  EXPECT_THAT(SeeksByCpu(outcome, "event"), ElementsAre(Pair(2, 2 * kSeeks), Pair(3, kSeeks)));
  EXPECT_EQ(OnlyRowOfType(outcome.out, "summary")["unknown_loss"], false);
}

TEST_F(GuestHotplug, ANewCpuCostsTheOthersNoEvent) {
  Process client = StartCtl(kRoot, {"trace", "-e", kLseek, "-a", "--format", "json"});
  ASSERT_TRUE(client.WaitForOut("header"));
  Process seeker({"taskset", "-c", "2", Workload("lseek_loop"), "3000", "1000"});
  ASSERT_TRUE(client.WaitForOut("lseek_loop"));
  SetOnline(1, true);
  EXPECT_TRUE(client.WaitForOut("CPU 1 came online"));
  EXPECT_EQ(seeker.Wait().status, 0);
  const Outcome outcome = client.Stop();
  EXPECT_THAT(SeeksByCpu(outcome, "event"), ElementsAre(Pair(2, 3000)));
  EXPECT_EQ(OnlyRowOfType(outcome.out, "summary")["unknown_loss"], false);
}

TEST_F(GuestHotplug, ANewCpuWhoseBufferMustGrowReportsTheGap) {
  Process client = StartCtl(kRoot, {"trace", "-e", kLseek, "-C", "1,2", "--format", "json"});
  ASSERT_TRUE(client.WaitForOut("header"));
  SetOnline(1, true);
  ASSERT_TRUE(client.WaitForOut("CPU 1 came online"));
  // More than the two pages that the kernel gave it would hold, while nothing reads them.
  daemon().process().Signal(SIGSTOP);
  EXPECT_EQ(RunProgram({"taskset", "-c", "1", Workload("lseek_loop"), "3000"}).status, 0);
  daemon().process().Signal(SIGCONT);
  const Outcome outcome = client.Stop();
  EXPECT_THAT(SeeksByCpu(outcome, "event"), ElementsAre(Pair(1, 3000)));
  EXPECT_EQ(OnlyRowOfType(outcome.out, "summary")["unknown_loss"], true);
}

TEST_F(GuestHotplug, ACpuThatComesAndGoesUnseenKeepsItsEvents) {
  Process client = StartCtl(kRoot, {"trace", "-e", kLseek, "-a", "--format", "json"});
  ASSERT_TRUE(client.WaitForOut("header"));
  daemon().process().Signal(SIGSTOP);
  SetOnline(1, true);
  EXPECT_EQ(RunProgram({"sh", "-c", SeekOn(1)}).status, 0);
  SetOnline(1, false);
  daemon().process().Signal(SIGCONT);
  EXPECT_THAT(SeeksByCpu(client.Stop(), "event"), ElementsAre(Pair(1, kSeeks)));
}

TEST_F(GuestHotplug, APlainUsersCommandIsTracedOnEveryCpuThatComes) {
  Process client(daemon().CtlCommand({"trace", "-e", kLseek, "--format", "json", "--", "sh", "-c",
                                      fmt::format("read go; {}; {}", SeekOn(1), SeekOn(2))}),
                 {.user = kPlainUser, .interactive = true});
  ASSERT_TRUE(client.WaitForOut("header"));
  SetOnline(2, false);
  SetOnline(2, true);
  SetOnline(1, true);
  client.CloseInput();
  EXPECT_THAT(SeeksByCpu(client.Wait(), "event"), ElementsAre(Pair(1, kSeeks), Pair(2, kSeeks)));
}

TEST_F(GuestHotplug, ACpuThatIsNotThereIsRefused) {
  for (const Args& verb : {Args{"stat"}, Args{"profile"}, Args{"trace", "-e", kLseek}}) {
    for (const auto& [cpu, message] :
         {std::pair("1", "CPUs is online"), {"5", "CPUs is online"}, {"8", "there is no CPU 8"}}) {
      const Outcome outcome = Ctl(kRoot, verb + Args{"-C", cpu, "--duration", "10ms"});
      EXPECT_EQ(outcome.status, 1) << outcome;
      EXPECT_THAT(outcome.err, HasSubstr(message));
    }
  }
}

}  // namespace
}  // namespace tracerd::rig
