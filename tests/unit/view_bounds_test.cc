// The bounds of `web`, `diff` and call graphs, which keep more than a fold's rooms count.
#include "client/web/range_profile.h"
#include "client/web/timeline.h"
#include "lib/analysis/call_nesting.h"
#include "lib/analysis/fold_limits.h"
#include "lib/formats/perfetto.h"
#include "tests/rig/rig.h"
#include "tests/support/event_story.h"
#include "tests/support/profile_builder.h"

namespace tracerd::rig {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

Timeline EmptyTimeline() {
  const WallRange range{0, 10 * kSecond};
  return {.range = range, .grid = TimeGrid::Over(range, kSecond)};
}

TEST(ViewBounds, ATimelineMergesItsSmallGroupsAndKeepsALateLargeOne) {
  Timeline timeline = EmptyTimeline();
  timeline.max_group_bytes = 10 * kKiB;
  for (int i = 0; i < 1000; ++i) {
    timeline.AddToGroup(std::to_string(i), Metric::kSampled, {0, 1}, 1);
    if (i >= 500) timeline.AddToGroup("large", Metric::kSampled, {0, 1}, 2);
  }
  const std::pair<Metric, uint32_t> place(Metric::kSampled, 0);
  EXPECT_LT(timeline.groups.size(), 60);
  EXPECT_EQ(timeline.groups.at("large").at(place), 1000);
  EXPECT_EQ(timeline.rest.at(place) + timeline.groups.size() - 1, 1000);
  EXPECT_THAT(timeline.notes, ElementsAre(HasSubstr("too many groups")));
}

TEST(ViewBounds, ATimelineKeepsTheLastMarksOfItsRange) {
  Timeline timeline = EmptyTimeline();
  for (uint64_t time_ns = 5000; time_ns > 0; --time_ns) {
    timeline.MarkOomKill(time_ns, "", "hog", 1, "");
    timeline.MarkOomKill(kMinute, "", "hog", 1, "");
  }
  EXPECT_LE(timeline.marks.size(), 2 * Timeline::kMaxMarks);
  EXPECT_EQ(std::ranges::max(timeline.marks, {}, &Timeline::Mark::time_ns).time_ns, 5000);
  EXPECT_THAT(timeline.notes, ElementsAre(HasSubstr("Only the last 1,000")));
}

TEST(ViewBounds, CallsThatNeverEndAreAbandoned) {
  FoldLedger ledger;
  const FoldLedger::Scope scope(&ledger);
  CallNesting nesting;
  for (size_t i = 0; i <= CallNesting::kMaxOpenCalls; ++i) {
    nesting.Enter({.tid = 1});
    nesting.Exit({.tid = 1});
  }
  EXPECT_EQ(nesting.entries_without_exit(), 0);
  for (uint32_t i = 0; i <= CallNesting::kMaxOpenCalls; ++i) {
    nesting.Enter({.tid = 1 + i / 100, .depth = i % 100});
  }
  EXPECT_EQ(nesting.entries_without_exit(), CallNesting::kMaxOpenCalls);
  EXPECT_THAT(ledger.approximations(), ElementsAre(HasSubstr("too many calls")));
}

TEST(ViewBounds, PerfettoForgetsThreadsAndNamesThemAgain) {
  EventStory story;
  const EventStory::Event event = story.Declare("test:tick", "int n", "\"%d\", REC->n");
  const auto tick = [&](uint32_t tid, const char* comm) {
    story.Add(event, {.tid = tid, .comm = comm}, {0});
  };
  tick(1, "first-thread");
  tick(1, "first-thread");
  for (uint32_t tid = 2; tid <= kTaskLimit.most; ++tid) tick(tid, "other");
  tick(1, "first-thread");
  Output trace;
  story.Play(*MakePerfettoTrace(trace));
  size_t names = 0;
  for (size_t at = 0; (at = trace.contents().find("first-thread", at + 1)) != std::string::npos;)
    ++names;
  // Each time, as a process and as a thread.
  EXPECT_EQ(names, 4);
}

TEST(ViewBounds, DiffAndThePageSayThatTheyMergedTasks) {
  const TempDir temp;
  ProfileBuilder stream;
  for (uint32_t pid = 1; pid <= kTaskLimit.most + 1; ++pid) {
    stream.Samples(1, {"main"}, {.comm = std::to_string(pid), .pid = pid, .tid = pid});
  }
  const std::string path = WriteRecording({&stream}, temp.Path("many.tracer"));

  const Outcome diff = RunProgram({Binary("tracerctl"), "diff", "--format", "json", path, path});
  EXPECT_THAT(diff.err, HasSubstr(std::string(kTaskLimit.consequence)));
  EXPECT_EQ(RowsOfType(diff.out, "note").at(0)["code"], "approximated");
  EXPECT_GT(RowsOfType(diff.out, "note").at(0).value("time_ns", uint64_t{0}), kSecond);

  const IsAbandoned never = [] { return false; };
  const HeldRecording recording = HeldRecording::OfFile(path, path).value();
  const Survey survey = Survey::Of(recording, never).value();
  EXPECT_EQ(survey.streams.at(0).process_names.size(), kTaskLimit.most);
  const RangeProfile range = FoldRange(recording, survey, {}, kAllTime, nullptr, never).value();
  EXPECT_THAT(range.notes, Contains(HasSubstr("too many processes")));
  EXPECT_THAT(range.notes, Contains(HasSubstr(std::string(kTaskLimit.consequence))));
}

}  // namespace
}  // namespace tracerd::rig
