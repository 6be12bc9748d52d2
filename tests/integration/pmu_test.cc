// Hardware counters, on the PMU of `tests/guest/run -A arm64 -p`. It has one cycle counter and six
// others, and an instruction takes two cycles of a nanosecond each.
#include "tests/rig/rig.h"

namespace tracerd::rig {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

constexpr int64_t kInstructions = 200'000'000;
constexpr int64_t kCycles = 2 * kInstructions;

double SelfShareOf(const std::vector<Json>& samples, std::string_view function) {
  double inside = 0;
  double all = 0;
  for (const Json& sample : samples) {
    all += sample["period"].get<double>();
    const Json& stack = sample["stack"];
    const auto leaf = std::find_if(stack.begin(), stack.end(),
                                   [](const Json& frame) { return !frame.contains("inlined"); });
    if (leaf != stack.end() && leaf->value("function", Json()) == function) {
      inside += sample["period"].get<double>();
    }
  }
  fmt::print("{}: {:.2f}% of {} samples\n", function, 100 * inside / all, samples.size());
  return inside / all;
}

class GuestPmu : public DaemonTest {
 protected:
  void SetUp() override {
    if (getenv("TRACERD_TEST_ARM64") != nullptr) ASSERT_TRUE(HasHardwareCounters());
    SKIP_UNLESS(HasHardwareCounters(), "this guest has no PMU; scripts/test --arm64 boots one");
  }

  Outcome RunLoop(const User& user, Args args, int64_t instructions = kInstructions) {
    args.insert(args.end(), {"--", Workload("counted_loop"), std::to_string(instructions)});
    Outcome outcome = Ctl(user, args);
    EXPECT_EQ(outcome.status, 0) << outcome;
    return outcome;
  }
  std::vector<Json> Count(const User& user, const std::string& events,
                          int64_t instructions = kInstructions) {
    const Outcome outcome = RunLoop(user, {"stat", "--format", "json", "-e", events}, instructions);
    const std::vector<Json> rows = RowsOfType(outcome.out, "counter");
    for (const Json& row : rows) fmt::print("{}\n", row.dump());
    return rows;
  }
};

TEST_F(GuestPmu, AGroupGivesALoopsInstructionsAndItsIpc) {
  for (const User& user : {kRoot, kPlainUser}) {
    const std::vector<Json> rows = Count(user, "{cycles:u,instructions:u}");
    ASSERT_EQ(rows.size(), 2);
    EXPECT_NEAR(rows[0]["value"].get<double>(), kCycles, 0.001 * kCycles);
    EXPECT_NEAR(rows[1]["value"].get<double>(), kInstructions, 0.001 * kInstructions);
    EXPECT_EQ(rows[1]["status"], "counted");
    EXPECT_EQ(rows[1]["metric"], "ipc");
    EXPECT_NEAR(rows[1]["metric_value"].get<double>(), 0.5, 0.001);
  }
}

TEST_F(GuestPmu, EveryNameOfAnEventCountsAsPerfDoes) {
  SKIP_WITHOUT_PROGRAM("perf");
  const Outcome perf = RunProgram({"perf", "stat", "-x,", "-e", "instructions:u",
                                   Workload("counted_loop"), std::to_string(kInstructions)});
  ASSERT_EQ(perf.status, 0) << perf;
  fmt::print("perf: {}", perf.err);
  const double expected = std::stod(perf.err);
  const std::string pmu =
      RunProgram({"sh", "-c", "cd /sys/bus/event_source/devices && printf armv8*"}).out;
  const std::vector<Json> rows =
      Count(kPlainUser, fmt::format("instructions,r8,{0}/inst_retired/,{0}/event=8/", pmu));
  ASSERT_EQ(rows.size(), 4);
  for (const Json& row : rows) EXPECT_NEAR(row["value"].get<double>(), expected, expected / 1000);
}

TEST_F(GuestPmu, MoreEventsThanCountersAreScaled) {
  constexpr int64_t kLongRun = 5 * kInstructions;
  const std::vector<std::string> events(12, "instructions:u");
  const std::vector<Json> rows =
      Count(kPlainUser, fmt::to_string(fmt::join(events, ",")), kLongRun);
  ASSERT_EQ(rows.size(), events.size());
  for (const Json& row : rows) {
    EXPECT_EQ(row["status"], "scaled");
    EXPECT_LT(row["raw"].get<double>(), 0.6 * kLongRun);
    EXPECT_NEAR(row["value"].get<double>(), kLongRun, 0.05 * kLongRun);
  }
}

TEST_F(GuestPmu, WhatDoesNotFitInAGroupIsUnsupportedAndTheRestExact) {
  const std::vector<std::string> events(12, "instructions:u");
  const std::vector<Json> rows = Count(kRoot, fmt::format("{{{}}}", fmt::join(events, ",")));
  ASSERT_EQ(rows.size(), events.size());
  for (size_t i = 0; i < 6; ++i) {
    EXPECT_EQ(rows[i]["status"], "counted");
    EXPECT_NEAR(rows[i]["value"].get<double>(), kInstructions, 0.001 * kInstructions);
    EXPECT_EQ(rows[6 + i]["status"], "unsupported");
  }
}

TEST_F(GuestPmu, TheDefaultCountersSayWhichOnesThisPmuLacks) {
  const std::string text = RunLoop(kPlainUser, {"stat"}).out;
  fmt::print("{}", text);
  EXPECT_THAT(text, AllOf(ContainsRegex("200,[01][0-9,]+ +instructions:u +0.50 "),
                          ContainsRegex("400,[0-3][0-9,]+ +cycles:u"),
                          ContainsRegex("unsupported +cache-misses:u")));
}

TEST_F(GuestPmu, SamplesOfCyclesAndInstructionsFindTheHotFunction) {
  for (const Args& event :
       {Args{"-e", "cycles"}, Args{"-e", "instructions:u", "-c", "1000000"}, Args{}}) {
    for (const User& user : {kRoot, kPlainUser}) {
      Args args = {"profile", "--format", "json"};
      args.insert(args.end(), event.begin(), event.end());
      const Outcome outcome = RunLoop(user, args, 2 * kInstructions);
      const std::vector<Json> samples = RowsOfType(outcome.out, "sample");
      ASSERT_GT(samples.size(), 50) << outcome;
      EXPECT_NEAR(SelfShareOf(samples, "loop_heavy"), 0.9, 0.05);
      EXPECT_NEAR(SelfShareOf(samples, "loop_light"), 0.1, 0.03);
      EXPECT_THAT(outcome.err, Not(HasSubstr("no PMU")));
    }
  }
}

TEST_F(GuestPmu, ListAndDoctorShowWhatItCanCount) {
  const std::string list = Ctl(kPlainUser, {"list", "counters"}).out;
  EXPECT_THAT(list, AllOf(ContainsRegex("\ncycles +hardware"), HasSubstr("/inst_retired/"),
                          Not(HasSubstr("\ncache-misses"))));
  const std::string doctor = Ctl(kRoot, {"doctor"}).out;
  fmt::print("{}{}", list, doctor);
  EXPECT_THAT(doctor, AllOf(ContainsRegex("hardware counters +PMU armv8"),
                            ContainsRegex("sampling +on cycles")));
}

TEST_F(GuestPmu, MemoryIsSampledByTheTimerWhereThePmuGivesNoAddresses) {
  const Outcome outcome = Ctl(kPlainUser, {"mem", "--", Workload("gups"), "--length", "16M",
                                           "--hot", "1M", "--cpu-ms", "100"});
  EXPECT_THAT(outcome.out, AllOf(HasSubstr("Method timer"), HasSubstr("update_table"))) << outcome;
}

}  // namespace
}  // namespace tracerd::rig
