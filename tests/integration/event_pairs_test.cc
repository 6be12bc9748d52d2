// tracerctl latency --from --to, against the real kernel.
#include "lib/base/clock.h"
#include "tests/support/watching.h"

namespace tracerd::rig {
namespace {

using ::testing::HasSubstr;

using EventPairs = WatchTest;
using HostEventPairs = WatchTest;
using GuestEventPairs = WatchTest;

const Args kLatencyAsJson = {"latency", "--format", "json"};
const Args kSleeps = {"--from", "sys_enter_clock_nanosleep", "--to", "sys_exit_clock_nanosleep"};

TEST_F(EventPairs, TimesASystemCallOfTheTargetAlone) {
  const Process stranger({watched_, "naps", "100000"});
  const Outcome outcome =
      Ctl(kRoot,
          kLatencyAsJson + kSleeps + Args{"--each", "--by", "comm", "--", watched_, "naps", "5"});
  const Json latency = OnlyRowOfType(outcome.out, "latency");
  EXPECT_EQ(latency["function"], "sys_enter_clock_nanosleep -> sys_exit_clock_nanosleep")
      << outcome;
  EXPECT_EQ(latency["comm"], "watched");
  EXPECT_EQ(latency["count"], 5);
  EXPECT_GE(latency["min_ns"], 20 * kMillisecond);
  uint64_t listed_ns = 0;
  for (const Json& call : RowsOfType(outcome.out, "call"))
    listed_ns += call["duration_ns"].get<uint64_t>();
  EXPECT_EQ(latency["sum_ns"], listed_ns);
}

TEST_F(EventPairs, RunQueueLatencyBelongsToTheWokenThread) {
  const Outcome outcome = Ctl(
      kRoot, kLatencyAsJson + Args{"--from", "sched_wakeup", "--to", "sched_switch", "--key",
                                   "pid=next_pid", "--by", "comm", "--", watched_, "naps", "20"});
  const Json latency = OnlyRowOfType(outcome.out, "latency");
  EXPECT_EQ(latency["comm"], "watched") << outcome;
  // A thread that is held up past its timer's end never sleeps.
  EXPECT_GE(latency["count"], 10);
}

TEST_F(HostEventPairs, IntervalsAddUpToTheWhole) {
  const Outcome outcome =
      Ctl(kRoot, kLatencyAsJson + kSleeps + Args{"-I", "50ms", "--", watched_, "naps", "20"});
  const auto intervals = RowsOfType(outcome.out, "latency");
  uint64_t count = 0;
  for (const Json& interval : intervals) count += interval["count"].get<uint64_t>();
  EXPECT_EQ(count, 20) << outcome;
  EXPECT_GT(intervals.size(), 1);
}

TEST_F(HostEventPairs, StartsWithoutAnEndAreUnfinishedOrLost) {
  // Each call has an offset of its own, and no second event has one like it.
  const Outcome outcome =
      Ctl(kRoot, kLatencyAsJson + Args{"--from", kLseek, "--to", "sys_enter_pivot_root", "--key",
                                       "offset=new_root", "--", Workload("lseek_loop"), "50000"});
  const Json latency = OnlyRowOfType(outcome.out, "latency");
  const uint64_t lost = OnlyRowOfType(outcome.out, "summary")["lost"];
  EXPECT_EQ(latency["unfinished"].get<uint64_t>() + lost, 50000) << outcome;
  EXPECT_EQ(latency["partial"], lost != 0);
}

TEST_F(HostEventPairs, WrongOptionsAreRefusedWithTheCure) {
  const Args sched = {"--from", "sched_wakeup", "--to", "sched_switch"};
  for (const auto& [options, cure] : std::vector<std::pair<Args, std::string>>{
           {{"--from", "sched_wakeup"}, "both --from EVENT and --to"},
           {{"--from", "sched:*", "--to", "sched_switch"}, "name one"},
           {{"--from", "sched:sched_wakup", "--to", "sched_switch"}, "sched_wakeup"},
           {sched + Args{"--key", "pid"}, "next_pid"},
           {sched + Args{"--key", "comm=next_comm"}, "not a number"},
           {sched + Args{"--key", "tid,tid,tid,tid"}, "at most 3"},
           {sched + Args{"--stack"}, "for functions"},
           {sched + Args{"--by", "caller"}, "comm"},
           {sched + Args{"vfs_read"}, "either"}}) {
    const Outcome outcome = Ctl(kRoot, Args{"latency"} + options + Args{"--", "true"});
    EXPECT_NE(outcome.status, 0);
    EXPECT_THAT(outcome.err, HasSubstr(cure));
  }
}

TEST_F(GuestEventPairs, SeveralFieldsMakeAKey) {
  const Outcome outcome = Ctl(
      kRoot, kLatencyAsJson + Args{"--from", "block_rq_issue", "--to", "block_rq_complete", "--key",
                                   "dev,sector", "-a", "--", watched_, "disk", "40", "/dev/vda"});
  const Json latency = OnlyRowOfType(outcome.out, "latency");
  // The kernel skips a program whose interrupt comes while the daemon reads a map.
  EXPECT_EQ(latency["count"].get<int>() + latency["unfinished"].get<int>(), 60) << outcome;
  EXPECT_GE(latency["count"], 50);
}

}  // namespace
}  // namespace tracerd::rig
