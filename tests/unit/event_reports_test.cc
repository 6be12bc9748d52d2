#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "client/reports/events/event_csv.h"
#include "client/reports/events/event_json.h"
#include "client/reports/events/event_text.h"
#include "lib/analysis/event_counts.h"
#include "lib/analysis/scheduling.h"
#include "lib/formats/perfetto.h"
#include "lib/stream/pauses.h"
#include "lib/stream/schema.h"
#include "lib/stream/target_side.h"
#include "tests/support/event_story.h"

namespace tracerd {
namespace {

using testing::ElementsAre;
using testing::EndsWith;
using testing::HasSubstr;

std::string TextOf(const std::vector<EventStory*>& stories, std::vector<std::string> options = {}) {
  Output out;
  EventStory::Play(stories, *MakeEventText(out, ParseTraceOptions(options).value()));
  return std::string(out.contents());
}

EventStory::Event DeclareNumber(EventStory& story) {
  return story.Declare("test:number", "int pid", R"("n=%d", REC->pid)");
}

TEST(EventText, HasTheKernelsLayout) {
  EventStory story;
  story.header().mutable_spec()->mutable_sources(0)->mutable_events()->set_stack(true);
  const auto number = DeclareNumber(story);
  story.Add(number, {.time_ns = 10'579'737'500, .cpu = 1, .flags = 0x0d, .preempt_count = 0x21},
            {1});
  story.builder().AddLoss(kKernelStage, 12, 10'600'000'000, 1);
  story.builder().AddLoss(kQueueStage, std::nullopt, 10'700'000'000);
  story.Add(number, {.time_ns = 10'999'999'999, .tid = 0}, {2});
  story.Add(number,
            {.time_ns = 123'456 * kSecond, .comm = "a\nb", .stack = story.KernelStack({"f", "g"})},
            {3});
  EXPECT_EQ(TextOf({&story}), R"(# tracer: nop
#
# host: web1   kernel: 6.12.0   buffers: 0 B   #P:2
#
#                                _-----=> irqs-off/BH-disabled
#                               / _----=> need-resched
#                              | / _---=> hardirq/softirq
#                              || / _--=> preempt-depth
#                              ||| / _-=> migrate-disable
#                              |||| /     delay
#           TASK-PID     CPU#  |||||  TIMESTAMP  FUNCTION
#              | |         |   |||||     |         |
             cat-7       [001] dnh12    10.579738: number: n=1
CPU:1 [LOST 12 EVENTS]
[LOST EVENTS] (queue)
          <idle>-0       [000] .....    11.000000: number: n=2
             a\x0ab-7       [000] ..... 123456.000000: number: n=3
             a\x0ab-7       [000] ..... 123456.000000: <stack trace>
 => f
 => g
)");
}

TEST(EventText, ALongRunPrintsAsItsRowsDoAlone) {
  EventStory story;
  const auto event = story.Declare("a:b", "int same; int x; __data_loc char[] s",
                                   R"("%d|%d|%s|%d|%5d.", REC->same, REC->x, __get_str(s),
                                      REC->same + REC->x, REC->same)");
  const std::string long_text(300, 's');
  std::string expected;
  for (int i = 0; i < 1000; ++i) {
    const int x = i == 999 ? 2 : 1;
    story.Add(event, {}, {-5, x, long_text});
    expected += fmt::format("{:>16}-7       [000] .....     1.000000: b: -5|{}|{}|{}|   -5.\n",
                            "cat", x, long_text, x - 5);
  }
  EXPECT_TRUE(TextOf({&story}).ends_with(expected));
}

TEST(EventText, OptionsChangeTheColumns) {
  EventStory story;
  story.Add(DeclareNumber(story), {}, {1});
  EXPECT_THAT(TextOf({&story}, {"record-tgid", "noirq-info"}), EndsWith(R"(
#           TASK-PID       TGID    CPU#     TIMESTAMP  FUNCTION
#              | |           |       |         |         |
             cat-7       (      7) [000]      1.000000: number: n=1
)"));
  EXPECT_THAT(TextOf({&story}, {"nocontext-info"}), EndsWith("#\nnumber: n=1\n"));
}

TEST(EventText, LabelsAndMergesHosts) {
  EventStory first, second;
  second.header().mutable_host()->set_name("web2");
  first.Add(DeclareNumber(first), {.time_ns = 2 * kSecond}, {1});
  second.Add(DeclareNumber(second), {.time_ns = kSecond}, {2});
  EXPECT_THAT(TextOf({&first, &second}, {"nocontext-info"}),
              EndsWith("web2 number: n=2\nweb1 number: n=1\n"));
}

class GraphTextTest : public testing::Test {
 protected:
  GraphTextTest() {
    story_.header().mutable_spec()->mutable_sources(0)->mutable_functions()->set_graph(true);
    story_.builder().AddKernelSymbol(kOuter, 16, "outer", "");
    story_.builder().AddKernelSymbol(kInner, 16, "inner", "");
  }
  void Enter(uint64_t function, int depth, uint32_t cpu = 0) {
    story_.Add(entry_, {.time_ns = ++time_ns_, .cpu = cpu}, {function, depth});
  }
  void Exit(uint64_t function, int depth, uint64_t duration_ns, uint32_t cpu = 0) {
    story_.Add(exit_, {.time_ns = ++time_ns_, .cpu = cpu}, {function, depth, 5, 5 + duration_ns});
  }

  static constexpr uint64_t kOuter = 0x1000, kInner = 0x2000;
  EventStory story_;
  uint64_t time_ns_ = kSecond;
  EventStory::Event entry_ =
      story_.Declare("ftrace:funcgraph_entry", "long func; int depth", "\"\"");
  EventStory::Event exit_ = story_.Declare(
      "ftrace:funcgraph_exit", "long func; int depth; u64 calltime; u64 rettime", "\"\"");
};

TEST_F(GraphTextTest, NestsCallsAcrossAMigration) {
  Enter(kOuter, 0);
  Enter(kInner, 1);
  Exit(kInner, 1, 61'576);
  story_.Add(DeclareNumber(story_), {.time_ns = ++time_ns_}, {1});
  Enter(kInner, 1);
  Exit(kInner, 1, 1'312, 1);
  Exit(kOuter, 0, 20'972'261, 1);
  EXPECT_THAT(TextOf({&story_}), EndsWith(R"(
# CPU  TASK/PID         DURATION                  FUNCTION CALLS
# |     |    |           |   |                     |   |   |   |
 0)     cat-7      |               |  outer() {
 0)     cat-7      | + 61.576 us   |    inner();
 0)     cat-7      |               |    /* number: n=1 */
 0)     cat-7      |               |    inner() {
 1)     cat-7      |   1.312 us    |    }
 1)     cat-7      | * 20972.26 us |  }
)"));
}

TEST_F(GraphTextTest, MarksAChangeOfTaskWhereNoColumnDoes) {
  Enter(kOuter, 0);
  story_.Add(entry_, {.time_ns = ++time_ns_, .tid = 0}, {kInner, 0});
  EXPECT_THAT(TextOf({&story_}, {"nofuncgraph-proc"}),
              HasSubstr("outer() {\n ------------------------------------------\n"
                        " 0)     cat-7      =>    <idle>-0   \n"));
  EXPECT_THAT(TextOf({&story_}), testing::Not(HasSubstr("=>")));
}

TEST_F(GraphTextTest, AnEntryBeforeAPauseIsNotThatOfAnExitAfterIt) {
  Enter(kOuter, 0);
  story_.builder().AddNote(kPausedNote, "");
  time_ns_ = NowNs();
  Exit(kOuter, 0, 2000);
  EXPECT_THAT(TextOf({&story_}, {"nofuncgraph-proc"}), EndsWith(R"(
 0)               |  outer() {
 0)   2.000 us    |  } /* outer */
# orphans: 1 entries without an exit, 1 exits without an entry
)"));
}

TEST_F(GraphTextTest, CountsOrphans) {
  Exit(kInner, 1, 1000);
  Enter(kOuter, 0);
  story_.builder().AddLoss(kKernelStage, 2, ++time_ns_, 0);
  Exit(kOuter, 0, 2000);
  Enter(kOuter, 0);
  EXPECT_THAT(TextOf({&story_}, {"nofuncgraph-proc"}), EndsWith(R"(
 0)   1.000 us    |    } /* inner */
 0)               |  outer() {
CPU:0 [LOST 2 EVENTS]
 0)   2.000 us    |  } /* outer */
 0)               |  outer() {
# orphans: 2 entries without an exit, 2 exits without an entry
)"));
}

TEST(EventRecords, JsonAndCsvGiveTypedFields) {
  EventStory story;
  story.builder().AddKernelSymbol(0x1000, 16, "f", "");
  const auto event = story.Declare("a:b", "int pid; char s[8]; s16 a[2]; void * p", "\"\"");
  story.Add(event, {.comm = "x,\"y"}, {-1, "hi", "\1\1\xff\xff", 0x1004});
  Output json;
  story.Play(*MakeEventJson(json));
  EXPECT_EQ(json.contents(),
            R"({"type":"event","time_ns":1000000000,"cpu":0,"pid":7,"tid":7,"comm":"x,\"y",)"
            R"("event":"a:b","fields":{"pid":-1,"s":"hi","a":[257,-1],"p":"0x1004"},)"
            R"("names":{"p":"f"}})"
            "\n");

  v1::SessionSpec spec;
  spec.add_sources()->mutable_events()->add_select()->set_name("a:b");
  Output one;
  story.Play(*MakeEventCsv(one, spec, false));
  EXPECT_EQ(one.contents(), R"(time_ns,cpu,pid,tid,comm,event,fields.pid,fields.s,fields.a,fields.p
1000000000,0,7,7,"x,""y",a:b,-1,hi,"{257,-1}",f
)");
  spec.mutable_sources(0)->mutable_events()->mutable_select(0)->set_name("a:*");
  Output many;
  story.Play(*MakeEventCsv(many, spec, false));
  EXPECT_THAT(std::string(many.contents()), HasSubstr(R"(event,fields,names
1000000000,0,7,7,"x,""y",a:b,"{""pid"":-1,)"));
}

std::vector<std::string> Counted(EventStory& story, std::vector<std::string> by) {
  EventCounts counts(std::move(by));
  story.Play(counts);
  std::vector<std::string> rows;
  for (const EventCounts::Count& total : counts.Sorted()) {
    rows.push_back(fmt::format("{} {}", total.count, total.key->event));
    for (const EventCounts::Value& value : total.key->values) rows.back() += "," + value.text;
  }
  return rows;
}

TEST(EventCounts, SumsKeepTheirSignAndDecideTheOrder) {
  EventStory story;
  const auto number = DeclareNumber(story);
  for (const int value : {5, -1, -1, -1, 5}) story.Add(number, {}, {value});
  story.Add(story.Declare("a:b", "int x", "\"\""), {}, {0});
  EventCounts counts({"fields.pid"});
  counts.SetSummedField("pid");
  story.Play(counts);
  std::vector<std::optional<int64_t>> sums;
  for (const EventCounts::Count& total : counts.Sorted()) sums.push_back(total.sum);
  EXPECT_THAT(sums, ElementsAre(10, -3, std::nullopt));
}

TEST(EventCounts, CountsByContextAndByOwnFields) {
  EventStory story;
  const auto number = DeclareNumber(story);
  for (const int value : {5, -1, 5, 6}) story.Add(number, {}, {value});
  story.Add(story.Declare("a:b", "int x", "\"\""), {}, {0});
  EXPECT_THAT(Counted(story, {}), ElementsAre("4 test:number", "1 a:b"));
  EXPECT_THAT(Counted(story, {"pid", "host", "x"}),
              ElementsAre("4 test:number,7,web1,", "1 a:b,7,web1,0"));
  EXPECT_THAT(Counted(story, {"fields.pid"}),
              ElementsAre("2 test:number,5", "1 a:b,", "1 test:number,-1", "1 test:number,6"));
}

TEST(EventCounts, InBoundedMemoryAFrequentValueThatComesLateStillLeads) {
  EventStory story;
  const auto number = DeclareNumber(story);
  for (int i = 0; i < 20'000; ++i) story.Add(number, {}, {i > 10'000 && i % 10 == 1 ? -1 : i});
  EventCounts counts({"fields.pid"}, /*max_bytes=*/50'000);
  story.Play(counts);
  const std::vector<EventCounts::Count> rows = counts.Sorted();
  ASSERT_GE(rows.size(), 2);
  EXPECT_LT(rows.size(), 300);
  EXPECT_EQ(rows[0].key->values[0].text, "[other]");
  EXPECT_EQ(rows[1].key->values[0].text, "-1");
  EXPECT_LE(rows[1].count, 1000);
  EXPECT_GE(rows[1].count + counts.max_error().count, 1000);
  EXPECT_LT(counts.max_error().count, 200);
  uint64_t all = 0;
  for (const EventCounts::Count& row : rows) all += row.count;
  EXPECT_EQ(all, 20'000);
}

class SchedulingTest : public testing::Test {
 protected:
  static constexpr int kRunning = 0x100, kSleeping = 1, kZombie = 0x20;

  void Switch(uint64_t time_ns, uint32_t from, int state, uint32_t to) {
    story_.Add(switch_, {.time_ns = time_ns, .tid = from}, {"t", from, state, "t", to});
  }
  void Wake(EventStory::Event event, uint64_t time_ns, uint32_t waker, uint32_t tid,
            uint8_t flags = 0) {
    story_.Add(event, {.time_ns = time_ns, .tid = waker, .flags = flags}, {"t", tid});
  }
  std::vector<std::string> Threads() {
    Scheduling fold;
    story_.Play(fold);
    std::vector<std::string> rows;
    for (const ThreadSchedule& thread : fold.threads()) {
      rows.push_back(fmt::format("{}: ran {}, left {}/{}, waited {}/{}", thread.tid, thread.run_ns,
                                 thread.switches, thread.preemptions, thread.wait_ns,
                                 thread.delays_ns.count()));
      for (const Waker& waker : thread.TopWakers(3)) {
        rows.back() += fmt::format(", {}-{} x{}", waker.comm, waker.tid, waker.count);
      }
    }
    return rows;
  }

  EventStory story_;
  EventStory::Event switch_ = story_.Declare(
      "sched:sched_switch",
      "char prev_comm[16]; int prev_pid; long prev_state; char next_comm[16]; int next_pid",
      "\"\"");
  EventStory::Event waking_ =
      story_.Declare("sched:sched_waking", "char comm[16]; int pid", "\"\"");
  EventStory::Event wakeup_ =
      story_.Declare("sched:sched_wakeup", "char comm[16]; int pid", "\"\"");
};

TEST_F(SchedulingTest, MeasuresRunsAndDelays) {
  Wake(waking_, 100, 1, 2);
  Wake(wakeup_, 105, 1, 2);
  Switch(130, 1, kRunning, 2);
  Switch(140, 2, kSleeping, 1);
  Wake(waking_, 200, 1, 2, 0x08);
  Switch(203, 1, kZombie, 2);
  Switch(210, 2, kSleeping, 1);
  Switch(211, 1, kSleeping, 0);
  EXPECT_THAT(Threads(), ElementsAre("1: ran 93, left 2/1, waited 10/1",
                                     "2: ran 17, left 2/0, waited 33/2, [irq]-0 x1, cat-1 x1",
                                     "1: ran 1, left 1/0, waited 0/0"));
}

TEST_F(SchedulingTest, APreemptedThreadWaitsFromThenOnEvenIfItNeverRunsAgain) {
  Switch(100, 1, kRunning, 2);
  Wake(waking_, 150, 2, 1);
  Switch(160, 2, kRunning, 1);
  Switch(200, 1, kSleeping, 0);
  EXPECT_THAT(Threads(), ElementsAre("2: ran 60, left 1/1, waited 40/0",
                                     "1: ran 40, left 2/1, waited 60/1, cat-2 x1"));
}

TEST_F(SchedulingTest, APauseIsNeitherARunNorAWait) {
  Switch(100, 1, kRunning, 2);
  Switch(160, 2, kRunning, 1);
  story_.builder().AddNote(kPausedNote, "");
  const uint64_t resumed_ns = NowNs() + 1;
  Switch(resumed_ns, 1, kRunning, 2);
  Switch(resumed_ns + 30, 2, kSleeping, 1);
  EXPECT_THAT(Threads(),
              ElementsAre("2: ran 90, left 2/1, waited 0/0", "1: ran 0, left 2/2, waited 90/2"));
}

TEST_F(SchedulingTest, APerfettoSliceEndsAtTheLastEventBeforeAPause) {
  Switch(100, 1, kRunning, 2);
  Wake(waking_, 120, 2, 3);
  story_.builder().AddNote(kPausedNote, "");
  Switch(NowNs() + 1, 1, kRunning, 3);
  Output trace;
  story_.Play(*MakePerfettoTrace(trace));
  // An FtraceEvent at 120 in thread 2, with a sched_switch from that thread to the idle task.
  const std::string to_idle = {8, 120, 16, 2, 34, 6, 16, 2, 32, 1, 48};
  EXPECT_THAT(std::string(trace.contents()), HasSubstr(to_idle));
}

// A story has no summary of its own.
class EndsAt2000 : public Scheduling {
 public:
  using Scheduling::Scheduling;
  void OnHeader(const StreamInfo& stream) override { Scheduling::OnHeader(*(stream_ = &stream)); }
  Status Finish() override {
    v1::Summary summary;
    summary.set_reason("stopped");
    summary.set_end_ns(2000);
    OnSummary(*stream_, summary);
    return Scheduling::Finish();
  }

 private:
  const StreamInfo* stream_ = nullptr;
};

TEST(SchedulingSpan, ABusyThreadRunsFromTheStartOfTheSessionToItsEnd) {
  for (const auto& [is_window, run_ns] : {std::pair(false, 990), {true, 0}}) {
    EventStory story;
    story.header().set_start_ns(1000);
    const auto event =
        story.Declare("sched:sched_switch", "int prev_pid; long prev_state; int next_pid", "\"\"");
    story.Add(event, {.time_ns = 1400, .tid = 1}, {1, 0, 9});
    story.Add(event, {.time_ns = 1410, .tid = 9}, {9, 1, 1});
    EndsAt2000 fold(is_window);
    story.Play(fold);
    const auto busy = std::ranges::find(fold.threads(), 1, &ThreadSchedule::tid);
    ASSERT_NE(busy, fold.threads().end());
    EXPECT_EQ(busy->run_ns, run_ns);
  }
}

TEST_F(SchedulingTest, TheGrantNamesProcessesThatTheSpecDoesNot) {
  story_.header().mutable_spec()->mutable_target()->add_pids(1);
  SetProperty(story_.header().add_grants()->mutable_properties(), kTargetPidsProperty, "1,2");
  Switch(100, 9, kSleeping, 2);
  Switch(110, 2, kSleeping, 9);
  EXPECT_THAT(Threads(), ElementsAre("2: ran 10, left 1/0, waited 0/0"));
}

TEST_F(SchedulingTest, MeasuresNothingAcrossALossOrOutsideTheTarget) {
  story_.header().mutable_spec()->mutable_target()->add_pids(1);
  Switch(100, 9, kRunning, 1);
  Switch(110, 1, kSleeping, 9);
  Wake(wakeup_, 120, 9, 1);
  story_.builder().AddLoss(kKernelStage, 5, 130, 0);
  Switch(500, 9, kRunning, 1);
  Switch(505, 1, kSleeping, 9);
  EXPECT_THAT(Threads(), ElementsAre("1: ran 15, left 2/0, waited 0/0, cat-9 x1"));
}

}  // namespace
}  // namespace tracerd
