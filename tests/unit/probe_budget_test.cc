// The arithmetic behind probes in user code: their budget, their clock, and the kernels' faults.
#include "daemon/kernel/probes/probe_budget.h"

#include <gmock/gmock.h>

#include "daemon/kernel/probes/context_swaps.h"
#include "daemon/kernel/probes/return_probe_safety.h"
#include "daemon/sources/latency/probe_clock.h"

namespace tracerd::sources::latency {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

class Budget : public testing::Test {
 protected:
  // A period of one second.
  std::vector<size_t> Charge(uint64_t cpu_ms, std::vector<uint64_t> site_ms) {
    for (uint64_t& cost : site_ms) cost *= kMillisecond;
    return budget_.Charge({kSecond, cpu_ms * kMillisecond, site_ms});
  }

  // The last two functions tail-call the same code.
  const UprobeLayout layout_{.sites = std::vector<UprobeSite>(4),
                             .owners = {{"a", {0}}, {"b", {1, 3}}, {"c", {2, 3}}}};
  ProbeBudget budget_{layout_, 25};
};

TEST_F(Budget, AllowsItsShareForEverAndABurstOnce) {
  for (int second = 0; second < 100; ++second) ASSERT_THAT(Charge(1000, {250, 0, 0, 0}), IsEmpty());
  EXPECT_THAT(Charge(1000, {340, 0, 0, 0}), IsEmpty());
  EXPECT_THAT(Charge(1000, {340, 0, 0, 0}), ElementsAre(0));
}

TEST_F(Budget, LeavesATargetThatMostlySleepsAlone) {
  for (int second = 0; second < 100; ++second) ASSERT_THAT(Charge(10, {9, 0, 0, 0}), IsEmpty());
}

TEST_F(Budget, DetachesTheHottestAndKeepsWhatOthersNeed) {
  EXPECT_THAT(Charge(1000, {300, 400, 1, 2}), ElementsAre(1, 0));
  EXPECT_THAT(budget_.wanted_sites(), ElementsAre(false, false, true, true));
}

TEST_F(Budget, KeepsAColdFunctionEvenIfTheCostWasOverestimated) {
  EXPECT_THAT(Charge(1000, {1500, 0, 1, 0}), ElementsAre(0));
}

TEST_F(Budget, LateRecordsOfADetachedFunctionCostNoOtherItsProbes) {
  EXPECT_THAT(Charge(1000, {900, 0, 1, 0}), ElementsAre(0));
  EXPECT_THAT(Charge(1000, {900, 0, 1, 0}), IsEmpty());
}

TEST_F(Budget, AllowsABurstOfAnotherFunctionRightAfterADetachment) {
  EXPECT_THAT(Charge(1000, {900, 0, 0, 0}), ElementsAre(0));
  EXPECT_THAT(Charge(60, {0, 50, 0, 0}), IsEmpty());
}

TEST(ProbeClock, LeavesOutNestedHitsUntilItSeesFibers) {
  ProbeClock clock;
  const auto enter = [&](uint64_t time_ns) {
    const OpenCall call{.start_ns = time_ns, .tid = 1, .probe_cost_ns = clock.cost_ns()};
    clock.AddHit(10);
    return call;
  };
  const OpenCall outer = enter(100), inner = enter(150);
  EXPECT_EQ(clock.Duration(inner, 1, 170), 10);
  clock.AddHit(50);
  EXPECT_EQ(clock.Duration(outer, 1, 300), 130);
  EXPECT_EQ(clock.Duration(enter(400), 1, 405), 0);
  EXPECT_EQ(clock.Duration(enter(500), /*tid=*/2, 600), 100);

  const OpenCall first = enter(1000), second = enter(1100);
  clock.Duration(first, 1, 1200);
  EXPECT_EQ(clock.Duration(second, 1, 1300), 200);
}

class Swaps : public testing::Test {
 protected:
  Swaps() {
    swaps_.AddRoot(1, 1);
    swaps_.OnAnchored(1, 1, 0);
  }
  void Fork(uint64_t time_ns, pid_t parent, pid_t pid, pid_t tid) {
    EXPECT_FALSE(swaps_.OnChange({TaskChange::kFork, time_ns, pid, tid, parent, parent}));
  }
  bool LosesAtExit(uint64_t time_ns, pid_t pid, pid_t tid) {
    return swaps_.OnChange({TaskChange::kExit, time_ns, pid, tid});
  }

  ContextSwaps swaps_;
};

TEST_F(Swaps, TheChildrenAndThreadsOfAnAnchorAreSafe) {
  Fork(10, 1, 2, 2);
  Fork(11, 1, 3, 3);
  Fork(12, 1, 1, 4);
  EXPECT_FALSE(LosesAtExit(13, 1, 4));
  EXPECT_FALSE(LosesAtExit(14, 2, 2));
}

TEST_F(Swaps, AnExitEndangersARelativeOnlyBeforeItsAnchor) {
  Fork(10, 1, 2, 2);
  swaps_.OnAnchored(2, 2, 50);
  for (const pid_t tid : {3, 4}) Fork(11, 2, 2, tid);
  EXPECT_TRUE(LosesAtExit(20, 2, 3));
  EXPECT_FALSE(LosesAtExit(60, 2, 4));
}

TEST(Uretprobe, MeetsSeccompFromItsSystemCallUntilTheExemption) {
  for (const char* release :
       {"6.11.0-29-generic", "6.11.10+bpo-amd64", "6.12.13", "6.13.2-arch1"}) {
    EXPECT_TRUE(UretprobeMeetsSeccomp(release)) << release;
  }
  for (const char* release :
       {"6.1.0-53-amd64", "6.10.14", "6.12.14", "6.13.3", "6.14", "7.3.0", ""}) {
    EXPECT_FALSE(UretprobeMeetsSeccomp(release)) << release;
  }
}

}  // namespace
}  // namespace tracerd::sources::latency
