// Idle CPUs in profiles, and the time that cycles stand for.
#include "lib/analysis/cpu_time.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

#include "daemon/kernel/pmu/event_speed.h"
#include "daemon/metrics/session_metrics.h"
#include "lib/analysis/profile_fold.h"
#include "lib/analysis/profile_views.h"
#include "lib/formats/folded.h"
#include "lib/stream/reader.h"
#include "lib/stream/schema.h"
#include "tests/support/profile_builder.h"

namespace tracerd::rig {
namespace {

const SampleDetails kIdle{.comm = "swapper", .pid = 0, .tid = 0};

void AddPartlyIdleHost(ProfileBuilder& stream) {
  stream.Samples(3, {"main"}).Samples(90, {"do_idle", "default_idle"}, kIdle);
  stream.Samples(2, {"do_idle", "handle_softirqs", "net_rx_action"}, kIdle);
}

std::string FoldedText(ProfileBuilder& stream) {
  ProfileFold fold;
  Feed({&stream}, fold);
  Output out;
  WriteFolded(fold.Profiles(), Inlining::kShow, out);
  return std::string(out.contents());
}

TEST(IdleSamples, WaitingIsNoCpuTimeButInterruptsAre) {
  for (const StreamShape& shape : {StreamShape{}, {.event = "cycles", .unit = "events"}}) {
    ProfileBuilder stream(shape);
    AddPartlyIdleHost(stream);
    EXPECT_THAT(Lines(FoldedText(stream)),
                testing::UnorderedElementsAre(
                    "app;main 3", "[interrupts];do_idle;handle_softirqs;net_rx_action 2"));
    SessionMetrics metrics("host", 10);
    Feed({&stream}, metrics);
    Scrape scrape(10, Audience::kScopeMetrics);
    metrics.AddTo(scrape);
    EXPECT_THAT(scrape.Text(), testing::HasSubstr(shape.event + "\"} 5\n"));
  }
}

TEST(IdleSamples, OtherEventsOfTheIdleTaskCount) {
  ProfileBuilder stream({.event = "sched:sched_switch", .unit = "events"});
  stream.Samples(4, {"do_idle"}, {.comm = "swapper", .pid = 0, .tid = 0, .period = 1});
  EXPECT_EQ(FoldedText(stream), "swapper;do_idle 4\n");
}

TEST(IdleSamples, TasksOutsideThePidNamespaceAreNotIdle) {
  ProfileBuilder stream;
  AddPartlyIdleHost(stream);
  stream.Samples(4, {"serve"}, kIdle).Samples(7, {"pv_native_safe_halt"}, kIdle);
  std::vector<v1::StreamMessage> messages = stream.Messages();
  SetProperty(messages.front().mutable_header()->mutable_grants(0)->mutable_properties(),
              kInPidNamespaceProperty, 1);
  ProfileFold fold({.by_thread = true});
  StreamReader reader(fold);
  for (const auto& message : messages) ASSERT_EQ(reader.Add(0, message), OkStatus());
  EXPECT_EQ(ProcessCosts(fold.Profiles().front()).size(), 3);
  Output out;
  WriteFolded(fold.Profiles(), Inlining::kShow, out);
  EXPECT_THAT(
      Lines(std::string(out.contents())),
      testing::UnorderedElementsAre("app;main 3", "[outside];serve 4",
                                    "[interrupts];do_idle;handle_softirqs;net_rx_action 2"));
}

TEST(IdleSamples, ATaskThatHasLostItsIdIsNotIdle) {
  ProfileBuilder stream;
  stream.Samples(2, {"do_exit"}, {.comm = "", .pid = 0, .tid = 0});
  EXPECT_THAT(FoldedText(stream), testing::EndsWith("do_exit 2\n"));
}

constexpr double kCyclesPerNs = 3;

// A CPU that works and sleeps in turns, sampled every `period_ns` of its work.
double EstimatedSpeed(double probed_hz, double period_ns, const std::function<double()>& work_ns,
                      double sleep_ns) {
  CycleClock clock(probed_hz);
  double now_ns = 0;
  double until_sample_ns = period_ns;
  for (int turn = 0; turn < 5000; ++turn, now_ns += sleep_ns) {
    double left_ns = work_ns();
    while (left_ns >= until_sample_ns) {
      now_ns += until_sample_ns;
      left_ns -= std::exchange(until_sample_ns, period_ns);
      clock.Add(0, 7, now_ns, period_ns * kCyclesPerNs);
    }
    now_ns += left_ns;
    until_sample_ns -= left_ns;
  }
  return clock.CyclesPerNs().value_or(0);
}

TEST(CycleClock, SleepsDoNotSlowItDown) {
  std::mt19937_64 random(1);
  const auto varied = [&] { return std::exponential_distribution(1 / 100e3)(random); };
  EXPECT_NEAR(EstimatedSpeed(0, 100e3, varied, 900e3), kCyclesPerNs, 0.03);
  // No two samples lie in one burst here, so only the daemon's own measurement can tell.
  EXPECT_NEAR(EstimatedSpeed(3e9, 100e3, [] { return 50e3; }, 450e3), kCyclesPerNs, 0.03);
}

TEST(CycleClock, ABusyCpuOverrulesTheSpeedAtTheStart) {
  for (const double probed_hz : {0.0, 0.8e9, 3.7e9}) {
    EXPECT_NEAR(EstimatedSpeed(probed_hz, 1e6, [] { return 1e6; }, 0), kCyclesPerNs, 0.03);
  }
}

TEST(CycleClock, AProfileOfAHostThatIsBusyATenthOfTheTime) {
  // A sample every millisecond, as the frequency asks, with a tenth of a millisecond's cycles.
  ProfileBuilder stream({.event = "cycles", .unit = "events"});
  stream.Samples(900, {"serve"}, {.period = 300'000})
      .Samples(100, {"batch"}, {.period = 3'000'000});
  ProfileFold fold;
  Feed({&stream}, fold);
  const Profile profile = fold.Profiles().front();
  EXPECT_NEAR(profile.TimeNs(profile.total).value(), 190e6, 1e6);
}

TEST(EventSpeed, AClockCountsABillionNanosecondsASecond) {
  const PerfEvent clock = ResolveEvent({.uid = 0, .scope = Scope::kHost}, "task-clock").value();
  const std::optional<uint64_t> speed = MeasureEventSpeed(clock);
  if (!speed && geteuid() != 0) GTEST_SKIP() << "only root may open the counter";
  EXPECT_NEAR(speed.value_or(0), 1e9, 1e8);
}

}  // namespace
}  // namespace tracerd::rig
