// Each fold at its limits: it stops growing, keeps its totals, and says what it gave up.
#include "lib/analysis/fold_limits.h"

#include <gmock/gmock.h>

#include <deque>

#include "client/reports/selection.h"
#include "lib/analysis/counter_fold.h"
#include "lib/analysis/latency_fold.h"
#include "lib/analysis/memory/growth_fold.h"
#include "lib/analysis/memory/page_fold.h"
#include "lib/analysis/profile_fold.h"
#include "lib/analysis/scheduling.h"
#include "lib/analysis/usage_fold.h"
#include "lib/analysis/waits/wait_fold.h"
#include "lib/stream/usage_rows.h"
#include "tests/rig/rig.h"
#include "tests/support/event_story.h"
#include "tests/support/profile_builder.h"

namespace tracerd::rig {
namespace {

using ::testing::ElementsAre;
using ::testing::Pair;
using ::testing::UnorderedElementsAre;

constexpr int kMany = 50;

class FoldLimits : public testing::Test {
 protected:
  using Cells = EventStory::Cells;

  // As other folds of the same output would.
  void LeaveOnly(size_t amount, const FoldLimit& limit) {
    EXPECT_TRUE(fillers_.emplace_back(limit).Take(limit.most - amount));
    expected_.emplace(limit.consequence);
  }
  void TearDown() override { EXPECT_EQ(ledger_.approximations(), expected_); }

  template <typename Fold>
  void PlayInto(Fold& fold) {
    struct Adder : Consumer {
      explicit Adder(Fold& fold) : fold(fold) {}
      void OnRows(const Rows& rows) override { fold.Add(rows); }
      Fold& fold;
    } adder(fold);
    story_.Play(adder);
  }

  FoldLedger ledger_;
  FoldLedger::Scope scope_{&ledger_};
  std::deque<FoldRoom> fillers_;
  std::set<std::string, std::less<>> expected_;
  EventStory story_;
};

TEST_F(FoldLimits, AreSharedAndGivenBack) {
  LeaveOnly(2, kGroupLimit);
  FoldRoom first(kGroupLimit);
  {
    FoldRoom second(kGroupLimit);
    EXPECT_TRUE(first.Take() && second.Take());
    EXPECT_FALSE(first.Take());
  }
  EXPECT_TRUE(first.Take());
  const FoldLedger::Scope no_ledger(nullptr);
  EXPECT_TRUE(FoldRoom(kGroupLimit).Take());
}

TEST_F(FoldLimits, AProfileCutsNewStacksAndKeepsKnownOnesWhole) {
  LeaveOnly(1, kStackBytesLimit);
  ProfileBuilder stream;
  for (int i = 0; i < kMany; ++i) {
    stream.Samples(1, {"main", "hot", "leaf"}).Samples(1, {"main", std::to_string(i), "leaf"});
  }
  ProfileFold fold;
  Feed({&stream}, fold);
  const Profile profile = fold.Profiles().at(0);
  ASSERT_EQ(profile.entries.size(), 2);
  for (const Profile::Entry& entry : profile.entries) EXPECT_EQ(entry.cost.samples, kMany);
  EXPECT_EQ(fold.table().stack(profile.entries[0].stack).frames.size(), 3);
  EXPECT_EQ(fold.table().stack(profile.entries[1].stack).end, v1::Stack::SHED);
  EXPECT_THAT(profile.Caveats(), testing::Contains(kStackBytesLimit.consequence));
}

TEST_F(FoldLimits, AProfileStopsNamingNewFrames) {
  LeaveOnly(1000, kFrameBytesLimit);
  ProfileBuilder stream;
  for (int i = 0; i < kMany; ++i) {
    const std::string name = std::to_string(i);
    stream.Samples(1, {TestFrame(name).In("/lib/" + name).Line(name + ".c", 1)});
  }
  ProfileFold fold;
  Feed({&stream}, fold);
  const FrameTable& table = fold.table();
  EXPECT_LT(table.frames() + table.functions() + table.modules() + table.stacks(), 20);
  const Profile profile = fold.Profiles().at(0);
  EXPECT_EQ(profile.total.samples, kMany);
  EXPECT_EQ(table.function(table.leaf(profile.entries.front().stack).function()).name, "0");
  EXPECT_EQ(table.function(table.leaf(profile.entries.back().stack).function()).name, "[unknown]");
}

TEST_F(FoldLimits, AProfileMergesNewTasksAndTheNewStacksOfKnownOnes) {
  LeaveOnly(2, kTaskLimit);
  LeaveOnly(3, kTaskStackLimit);
  ProfileBuilder stream;
  for (int i = 0; i < kMany; ++i) stream.Samples(1, {"a"}, {.comm = std::to_string(i)});
  stream.Samples(1, {"b"}, {.comm = "0"}).Samples(1, {"a"}, {.comm = "0"});
  ProfileFold fold;
  Feed({&stream}, fold);
  const Profile profile = fold.Profiles().at(0);
  std::vector<std::string> rows;
  for (const Profile::Entry& entry : profile.entries) {
    rows.push_back(fmt::format("{} {}", profile.tasks[entry.task].comm, entry.cost.samples));
  }
  EXPECT_THAT(rows, ElementsAre("0 2", "1 1", "[other] 48", "[other] 1"));
}

TEST_F(FoldLimits, WhyAddsUpTheTimeOfLaterThreads) {
  LeaveOnly(2, kWaitingThreadLimit);
  for (int tid = 1; tid <= kMany; ++tid) {
    const Cells task = {{"pid", tid}, {"tid", tid}, {"comm", "cc"}, {"state", "disk"}};
    Cells time = task, wait = task;
    time.emplace("ns", 10);
    wait.insert({{"period", 10}, {"start_ns", kSecond - 10}, {"end_ns", kSecond}});
    story_.AddRow(MakeThreadTimeSchema(), time);
    story_.AddRow(MakeWaitSchema(), wait);
  }
  WaitFold fold(/*keeps_details=*/true);
  story_.Play(fold);
  std::vector<std::string> rows;
  for (const ThreadAccount& thread : fold.threads()) {
    rows.push_back(fmt::format("{} {}", thread.comm, thread.total_ns()));
  }
  EXPECT_THAT(rows, ElementsAre("cc 10", "cc 10", "[other] 480"));
}

TEST_F(FoldLimits, WhyKeepsTheTimeOfWaitsWhoseStacksFindNoRoom) {
  LeaveOnly(1, kWaitStackLimit);
  for (int tid = 1; tid <= kMany; ++tid) {
    story_.AddRow(MakeWaitSchema(), {{"pid", tid},
                                     {"tid", tid},
                                     {"state", "disk"},
                                     {"period", 10},
                                     {"start_ns", kSecond - 10},
                                     {"end_ns", kSecond},
                                     {"stack", story_.KernelStack({std::to_string(tid)})}});
  }
  WaitFold fold(/*keeps_details=*/true);
  story_.Play(fold);
  const FrameTable& table = fold.table();
  const Profile all_time = fold.Profiles({}).back();
  std::map<std::string, uint64_t> ns_by_leaf;
  for (const Profile::Entry& entry : all_time.entries) {
    ns_by_leaf[table.function(table.leaf(entry.stack).function()).name] += entry.cost.weight;
  }
  EXPECT_THAT(ns_by_leaf, ElementsAre(Pair("1", 10), Pair("[unknown]", 490)));
}

TEST_F(FoldLimits, StepsLoseTheirObjectAndThenTheirName) {
  LeaveOnly(1, kWaitObjectLimit);
  LeaveOnly(2, kWaitStepLimit);
  Chains chains;
  const auto add = [&](const char* comm, const char* object) {
    const StepId id = chains.Add({.comm = comm, .state = ThreadActivity::kDisk, .object = object});
    EXPECT_EQ(chains.step(id).state, ThreadActivity::kDisk);
    return fmt::format("{} {} {}", id, chains.step(id).comm, chains.step(id).object);
  };
  const std::string steps[] = {add("a", "x"), add("a", "y"), add("a", "z"),
                               add("b", "y"), add("c", "y"), add("a", "x")};
  EXPECT_THAT(steps, ElementsAre("0 a x", "1 a ", "1 a ", "2 [other] ", "2 [other] ", "0 a x"));
}

TEST_F(FoldLimits, ANewChainKeepsOnlyItsCause) {
  LeaveOnly(1, kWaitChainLimit);
  Chains chains;
  const ChainId cause = chains.Join(chains.Add({.comm = "cause"}));
  EXPECT_EQ(chains.first(chains.Join(chains.Add({.comm = "early"}), cause)).comm, "early");
  EXPECT_EQ(chains.Join(chains.Add({.comm = "late"}), cause), cause);
}

class SchedulingLimits : public FoldLimits {
 protected:
  static constexpr int kSleeping = 0x1;
  static constexpr int kZombie = 0x20;

  SchedulingLimits() { story_.header().mutable_spec()->mutable_target()->set_all(true); }

  // Each turn has a waker of its own. The thread waits for 3 ns, and runs for 10.
  void AddTurn(uint32_t turn, uint32_t tid, int last_state) {
    const uint64_t ns = kSecond + turn * 100;
    story_.Add(waking_, {.time_ns = ns, .tid = 1000 + turn}, {"t", tid});
    story_.Add(switched_, {.time_ns = ns + 3, .tid = 0}, {"idle", 0, 0, "t", tid});
    story_.Add(switched_, {.time_ns = ns + 13, .tid = tid}, {"t", tid, last_state, "idle", 0});
  }

  const EventStory::Event waking_ =
      story_.Declare("sched:sched_waking", "char comm[16]; int pid", "\"\"");
  const EventStory::Event switched_ = story_.Declare(
      "sched:sched_switch",
      "char prev_comm[16]; int prev_pid; long prev_state; char next_comm[16]; int next_pid",
      "\"\"");
};

TEST_F(SchedulingLimits, AddUpEndedThreads) {
  LeaveOnly(1, kTaskLimit);
  for (uint32_t tid = 1; tid <= kMany; ++tid) AddTurn(tid, tid, kZombie);
  Scheduling fold;
  story_.Play(fold);
  std::vector<std::string> rows;
  for (const ThreadSchedule& thread : fold.threads()) {
    rows.push_back(fmt::format("{} ran {}, waited {} in {}", thread.comm, thread.run_ns,
                               thread.delays_ns.sum(), thread.delays_ns.count()));
  }
  EXPECT_THAT(rows, ElementsAre("[other] ran 490, waited 147 in 49", "t ran 10, waited 3 in 1"));
}

TEST_F(SchedulingLimits, AddUpLaterWakers) {
  LeaveOnly(1, kWakerLimit);
  for (uint32_t turn = 1; turn <= kMany; ++turn) AddTurn(turn, 1, kSleeping);
  Scheduling fold;
  story_.Play(fold);
  std::vector<std::string> rows;
  for (const auto& [key, waker] : fold.threads().at(0).wakers) {
    rows.push_back(fmt::format("{} {} {}", waker.comm, waker.tid, waker.count));
  }
  EXPECT_THAT(rows, UnorderedElementsAre("cat 1001 1", "[other] 0 49"));
}

TEST_F(FoldLimits, CallsAddUpLaterCallers) {
  LeaveOnly(1, kCallerLimit);
  const v1::Schema schema =
      MakeSchema("call_count", "calls",
                 {{"function", v1::Field::FRAME}, {"caller", v1::Field::FRAME}, {"count"}});
  for (int i = 0; i < 2 * kMany; ++i) {
    story_.AddRow(schema, {{"function", story_.UserFrame("malloc")},
                           {"caller", story_.UserFrame(fmt::format("f{}", i % kMany))},
                           {"count", 1}});
  }
  v1::SessionSpec& spec = *story_.header().mutable_spec();
  spec.mutable_sources(0)->mutable_calls();
  const Arguments arguments;
  Output out;
  story_.Play(*MakeReports({arguments, spec, Format::kJson, "", out})->front());
  std::map<std::string, uint64_t> calls;
  for (const Json& row : RowsOfType(std::string(out.contents()), "call_count")) {
    calls[row["caller"]] = row["count"];
  }
  EXPECT_THAT(calls, ElementsAre(Pair("[other]", 98), Pair("f0", 2)));
}

TEST_F(FoldLimits, UsageAddsUpLaterProcesses) {
  LeaveOnly(1, kTaskLimit);
  for (int pid = 1; pid <= kMany; ++pid) {
    story_.AddRow(MakeTaskSchema(kProcessUsageType, "", {{"cpu_ns"}}),
                  {{"pid", pid}, {"cpu_ns", 2}});
  }
  UsageFold fold;
  PlayInto(fold);
  ASSERT_EQ(fold.processes.size(), 2);
  EXPECT_EQ(fold.processes[1].cpu_ns, 2);
  EXPECT_EQ(fold.processes[0].cpu_ns, 98);
  EXPECT_EQ(fold.processes[0].comm, kOtherName);
}

TEST_F(FoldLimits, CountersAddUpLaterThreadsOverOneStretchOfTime) {
  LeaveOnly(1, kTaskLimit);
  for (int tid = 1; tid <= kMany; ++tid) {
    story_.AddRow(MakeTaskSchema("counter", "faults", {{"value"}, {"elapsed_ns"}}),
                  {{"pid", 1}, {"tid", tid}, {"comm", "t"}, {"value", 2}, {"elapsed_ns", 7}});
  }
  CounterFold fold;
  PlayInto(fold);
  std::vector<std::string> rows;
  for (const auto& [key, total] : fold.totals()) {
    rows.push_back(fmt::format("{} {} in {}", total.comm, total.reading.value, total.elapsed_ns));
  }
  EXPECT_THAT(rows, UnorderedElementsAre("t 2 in 7", "[other] 98 in 7"));
}

TEST_F(FoldLimits, LatenciesMergeLaterGroups) {
  LeaveOnly(1, kSeriesLimit);
  v1::Schema schema = HistogramSchema(kHistogramRows);
  AddField(schema, {"pid"});
  for (int pid = 1; pid <= kMany; ++pid) story_.AddRow(schema, {{"pid", pid}, {"count", 1}});
  LatencyFold fold;
  story_.Play(fold);
  std::vector<std::string> rows;
  for (const auto& [key, latencies] : fold.series()) {
    rows.push_back(fmt::format("{} {}", key.group, latencies.durations_ns.count()));
  }
  EXPECT_THAT(rows, ElementsAre("1 1", "[other] 49"));
}

TEST_F(FoldLimits, PagesLoseTheirFunctionAndAreThenLeftOut) {
  LeaveOnly(1, kPageUseLimit);
  // The mapping takes one.
  LeaveOnly(3, kPageLimit);
  for (int i = 0; i < 2 * kMany; ++i) {
    story_.AddRow(MakeMemorySchema("faults"), {{"pid", 1}, {"address", (1 + i % kMany) * 4096}});
  }
  PageFold fold({});
  PlayInto(fold);
  const std::vector<MemoryArea> areas = fold.Areas();
  ASSERT_EQ(areas.size(), 1);
  ASSERT_EQ(areas[0].uses.size(), 3);
  EXPECT_EQ(fold.function(areas[0].uses[1].function), kOtherName);
  EXPECT_EQ(areas[0].samples, 6);
  EXPECT_EQ(fold.samples(), 6);
}

TEST_F(FoldLimits, GrowthStopsCountingScatteredPages) {
  LeaveOnly(2, kHotStretchLimit);
  for (int i = 1; i <= kMany; ++i)
    story_.AddRow(MakeMemorySchema("faults"), {{"address", i * kGiB}});
  GrowthFold fold({}, {}, 12);
  PlayInto(fold);
  EXPECT_EQ(fold.total(), (Growth{.samples = kMany, .hot_samples = kMany, .hot_pages = 2}));
}

}  // namespace
}  // namespace tracerd::rig
