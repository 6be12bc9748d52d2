#include <gmock/gmock.h>

#include <numeric>
#include <random>

#include "daemon/sources/waits/thread_accounts.h"
#include "lib/analysis/waits/diagnosis.h"
#include "lib/analysis/waits/thread_past.h"
#include "lib/base/clock.h"
#include "tests/support/event_story.h"

namespace tracerd {
namespace {

using sources::waits::StateTimes;
using sources::waits::ThreadAccounts;

TEST(ThreadAccounts, ReadingsAddUpToTheLifetimeWhateverAWaitTurnsOutToBe) {
  std::mt19937_64 random(17);
  for (const uint64_t patience_ns : {uint64_t{0}, uint64_t{500}, kNever}) {
    ThreadAccounts accounts;
    thread_record record{.time_ns = 1000, .thread = {.since_ns = 1000}};
    wait_thread& thread = record.thread;
    StateTimes given{};
    const auto read = [&](uint64_t patience) {
      std::ranges::transform(given, accounts.Update(record, patience), given.begin(), std::plus());
    };
    for (int i = 0; i < 10'000; ++i) {
      record.time_ns += 1 + random() % 1000;
      if (random() % 3 == 0) {
        read(patience_ns);
        continue;
      }
      const size_t ended_as = thread.state == STATE_OTHER ? uint8_t{STATE_NETWORK} : thread.state;
      thread.ns[ended_as] += record.time_ns - std::exchange(thread.since_ns, record.time_ns);
      thread.state = random() % WAIT_STATES;
    }
    ++record.time_ns;
    read(0);
    EXPECT_EQ(std::accumulate(given.begin(), given.end(), uint64_t{0}), record.time_ns - 1000);
    if (patience_ns == kNever) EXPECT_GE(given[STATE_NETWORK], thread.ns[STATE_NETWORK]);
  }
}

TEST(ThreadPast, AnHourIsKeptInFewSlicesAndStillExplainsRecentAndLongWaits) {
  constexpr ChainId kRunning = 0, kEarly = 1, kLate = 2;
  constexpr uint64_t kHourNs = 3600 * kSecond, kTurnNs = 10 * kMillisecond;
  ThreadPast past;
  // It waits for half of each turn, and for another reason in the last minute.
  for (uint64_t ns = 0; ns < kHourNs; ns += kTurnNs) {
    past.AddWait(ns, ns + kTurnNs / 2,
                 {{ns < kHourNs - 60 * kSecond ? kEarly : kLate, kTurnNs / 2}});
  }
  EXPECT_LT(past.slices(), 1000);
  ChainTimes last_turn, two_minutes;
  past.Explain(kHourNs - kTurnNs, kHourNs, kRunning, last_turn);
  EXPECT_EQ(last_turn, (ChainTimes{{kLate, 5e6}, {kRunning, 5e6}}));
  past.Explain(kHourNs - 120 * kSecond, kHourNs, kRunning, two_minutes);
  EXPECT_NEAR(two_minutes[kEarly], 30e9, 0.1e9);
  EXPECT_NEAR(two_minutes[kLate], 30e9, 0.1e9);
  EXPECT_NEAR(two_minutes[kRunning], 60e9, 0.1e9);
}

TEST(ThreadPast, AShortWaitIsNotExplainedByWaitsForTheWaiterItself) {
  constexpr ChainId kUnknown = 0, kWork = 1, kForClient = 2;
  constexpr uint32_t kClient = 7;
  ThreadPast server;
  server.AddSample(1000, 0, /*is_running=*/true, {{kWork, 2e6}});
  server.AddSample(2000, kClient, /*is_running=*/false, {{kForClient, 8e6}});
  ChainTimes times;
  server.Estimate(3000, 3050, kClient, kUnknown, times);
  EXPECT_EQ(times, (ChainTimes{{kWork, 50}}));
}

TEST(Diagnosis, ShowsAStackOfTheFunctionThatWaitedLongestInAll) {
  EventStory story;
  const auto wait = [&](const char* function, const char* stopped_in, uint64_t ns) {
    const EventStory::Cells task = {{"pid", 1}, {"tid", 1}, {"comm", "app"}, {"state", "memory"}};
    EventStory::Cells time = task, row = task;
    time.emplace("ns", ns);
    row.insert({{"period", ns},
                {"start_ns", kSecond - ns},
                {"end_ns", kSecond},
                {"stack", story.KernelStack({stopped_in}, function)}});
    story.AddRow(MakeThreadTimeSchema(), time);
    story.AddRow(MakeWaitSchema(), row);
  };
  wait("fill", "reclaim", 20 * kMillisecond);
  wait("fill", "throttle", 25 * kMillisecond);
  wait("report", "throttle", 30 * kMillisecond);
  WaitFold fold(/*keeps_details=*/true);
  story.Play(fold);
  const Finding finding = Diagnose(fold).findings.at(0);
  EXPECT_EQ(finding.ns, 75 * kMillisecond);
  const FunctionId shown = fold.chains().root(finding.chain).function.value_or(0);
  EXPECT_EQ(fold.table().function(shown).name, "fill");
}

}  // namespace
}  // namespace tracerd
