// The history on disk, written by its real writer on a simulated clock.
#include <gmock/gmock.h>

#include <filesystem>
#include <map>
#include <numeric>
#include <random>

#include "client/commands/past_time.h"
#include "daemon/history/query.h"
#include "lib/analysis/profile_fold.h"
#include "lib/analysis/usage_fold.h"
#include "lib/base/units.h"
#include "lib/stream/reader.h"
#include "tests/rig/files.h"
#include "tests/support/simulated_host.h"

namespace tracerd::rig {
namespace {

namespace fs = std::filesystem;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::Pair;
using Counts = std::map<std::string, uint64_t>;

// 2026-03-02T00:00:00Z
constexpr uint64_t kMonday = 1'772'409'600 * kSecond;

const Caller kRootCaller{.uid = 0, .gid = 0, .scope = Scope::kHost};
const Caller kAda{.uid = 1000, .gid = 1000, .scope = Scope::kOwn};
const Caller kBob{.uid = 1001, .gid = 1001, .scope = Scope::kOwn};

class NotingFold : public ProfileFold {
 public:
  void OnNote(const StreamInfo& /*stream*/, const v1::Note& note) override {
    notes += note.code() + ": " + note.text() + "\n";
  }
  void OnRows(const Rows& rows) override {
    ProfileFold::OnRows(rows);
    usage.Add(rows);
  }
  std::string notes;
  UsageFold usage;
};

struct Answer {
  Status status;
  // Samples by their stack, leaf first.
  Counts stacks;
  uint64_t samples = 0;
  std::string notes;
  // By unit.
  Counts cpu_ns;
  // All that was sent.
  std::string bytes;
};

class DiskHistory : public testing::Test {
 protected:
  void SetUp() override { Reopen(); }

  void Reopen(DiskLimits limits = {kNever, kGiB}, const std::string& boot = "b1") {
    folder_.reset();
    folder_ = HistoryFolder::Open(path_, limits, boot).value();
  }

  // Ten samples a step, seven in `function` and three in `function` + "_less".
  static void Run(SimulatedHost& host, const SimulatedTask& task, const std::string& function,
                  uint64_t ns, uint64_t step_ns = kSyncPeriodNs) {
    for (; ns > 0; ns -= step_ns) {
      for (int i = 0; i < 10; ++i) {
        const SimulatedFrame frames[] = {{function + (i < 7 ? "" : "_less")}, {"main"}};
        host.Sample(task, host.Stack(frames), i * step_ns / 10);
      }
      host.Use(task, step_ns / 2, step_ns / 10, 8 * kMiB);
      host.Step(step_ns);
    }
  }

  static v1::ReadHistoryRequest Window(uint64_t since_ns = 0, uint64_t until_ns = 0) {
    v1::ReadHistoryRequest request;
    request.mutable_window()->set_since_ns(since_ns);
    request.mutable_window()->set_until_ns(until_ns);
    request.add_sources("samples");
    request.set_summed(true);
    return request;
  }

  Answer Read(const v1::ReadHistoryRequest& request = Window(),
              const Caller& caller = kRootCaller) {
    Answer answer;
    NotingFold fold;
    StreamReader reader(fold);
    const Query query{.folder = *folder_, .caller = caller, .max_exact_bytes = max_exact_bytes_};
    answer.status = ReadWindow(query, request, [&](const std::string& bytes) {
      v1::StreamMessage message;
      EXPECT_TRUE(message.ParseFromString(bytes));
      answer.bytes += bytes;
      return reader.Add(0, message);
    });
    const Profile profile = fold.Profiles().front();
    for (const Profile::Entry& entry : profile.entries) {
      std::string stack;
      for (const FrameId frame : fold.table().stack(entry.stack).frames) {
        stack += (stack.empty() ? "" : " ") +
                 fold.table().function(fold.table().frame(frame).function()).name;
      }
      answer.stacks[stack] += entry.cost.samples;
    }
    answer.samples = profile.total.samples;
    answer.notes = fold.notes;
    for (const auto& [unit, usage] : fold.usage.workloads) answer.cpu_ns[unit] = usage.cpu_ns;
    return answer;
  }

  v1::TimelineResponse Timeline(uint32_t buckets = 1, const Caller& caller = kRootCaller) {
    v1::TimelineRequest request;
    request.set_buckets(buckets);
    return ReadTimeline({*folder_, caller}, request).value();
  }

  // Their reasons, and their lengths in seconds.
  std::vector<std::pair<std::string, uint64_t>> Gaps() {
    std::vector<std::pair<std::string, uint64_t>> gaps;
    const v1::TimelineResponse timeline = Timeline();
    for (const auto& gap : timeline.gaps()) {
      gaps.emplace_back(gap.reason(), (gap.until_ns() - gap.since_ns()) / kSecond);
    }
    return gaps;
  }

  std::vector<std::string> Files(std::string_view part = "") const {
    std::vector<std::string> names = ListDirectory(path_).value();
    std::erase_if(names, [&](const std::string& name) { return name.find(part) == name.npos; });
    for (std::string& name : names) name = path_ + "/" + name;
    return names;
  }

  static uint64_t Sum(const google::protobuf::RepeatedField<uint64_t>& list) {
    return std::accumulate(list.begin(), list.end(), uint64_t{0});
  }

  TempDir temp_;
  const std::string path_ = temp_.Path("history");
  std::unique_ptr<HistoryFolder> folder_;
  uint64_t max_exact_bytes_ = kGiB;
  const SimulatedTask web_{10, "web", "web.service"};
};

TEST_F(DiskHistory, EachWindowHasItsOwnSamplesAcrossRestartsAndReboots) {
  for (int turn = 0;
       const auto& [function, boot] : {std::pair("a", "b1"), {"b", "b1"}, {"c", "b2"}}) {
    Reopen({kNever, kGiB}, boot);
    SimulatedHost host(*folder_, kMonday + turn++ * 2 * kMinute);
    Run(host, web_, function, kMinute);
  }
  EXPECT_EQ(Read(Window(kMonday, kMonday + kMinute)).stacks,
            (Counts{{"a main", 84}, {"a_less main", 36}}));
  EXPECT_EQ(Read(Window(kMonday + 4 * kMinute + 5 * kSecond, kMonday + 4 * kMinute + 15 * kSecond))
                .stacks,
            (Counts{{"c main", 14}, {"c_less main", 6}}));
  EXPECT_THAT(Gaps(), ElementsAre(Pair("restart", 60), Pair("reboot", 60)));
  EXPECT_THAT(Read().notes, HasSubstr("00:03:00Z to 2026-03-02T00:04:00Z: the host was rebooted"));
  EXPECT_THAT(MessageOf(Read(Window(kMonday + kMinute, kMonday + 2 * kMinute)).status),
              HasSubstr("no data for that time"));

  const v1::TimelineResponse timeline = Timeline(5);
  EXPECT_THAT(timeline.covered_ns(), ElementsAre(kMinute, 0, kMinute, 0, kMinute));
  ASSERT_EQ(timeline.series_size(), 1);
  const auto& series = timeline.series(0);
  EXPECT_EQ(series.name(), "web.service");
  EXPECT_THAT(series.cpu_ns(), ElementsAre(kMinute / 2, 0, kMinute / 2, 0, kMinute / 2));
  EXPECT_EQ(Sum(series.runqueue_ns()), 3 * kMinute / 10);
  EXPECT_THAT(series.memory_bytes(), ElementsAre(8 * kMiB, 0, 8 * kMiB, 0, 8 * kMiB));
}

TEST_F(DiskHistory, APauseIsAGapAndNotIdleness) {
  SimulatedHost host(*folder_, kMonday);
  Run(host, web_, "a", kMinute);
  host.SetPaused(true);
  for (int i = 0; i < 4; ++i) host.Step();
  host.SetPaused(false);
  Run(host, web_, "a", kMinute);
  EXPECT_THAT(Gaps(), ElementsAre(Pair("not_recorded", 21)));
}

TEST_F(DiskHistory, AFileCutAtAnyByteKeepsWhatWasSyncedBefore) {
  std::string name, bytes;
  std::vector<size_t> sizes;
  {
    SimulatedHost host(*folder_, kMonday);
    for (int step = 0; step < 3; ++step) {
      Run(host, web_, "a", kSyncPeriodNs);
      name = Files("-open-").at(0);
      sizes.push_back((bytes = Contents(name)).size());
    }
  }
  for (size_t size = 0; size <= bytes.size(); ++size) {
    for (const std::string& file : Files()) fs::remove(file);
    ASSERT_EQ(WriteFile(name, bytes.substr(0, size)), OkStatus());
    Reopen();
    const uint64_t syncs = std::ranges::upper_bound(sizes, size) - sizes.begin();
    ASSERT_GE(Read().samples, 10 * syncs) << size;
    ASSERT_GE(Sum(Timeline().covered_ns()), syncs * kSyncPeriodNs) << size;
    ASSERT_THAT(Gaps(), Not(Contains(Pair("damaged", testing::_)))) << size;
    ASSERT_THAT(Files("-open-"), IsEmpty());
  }
}

TEST_F(DiskHistory, AFlippedByteCostsOnlyItsOwnFileAndIsShownAsAGap) {
  {
    SimulatedHost host(*folder_, kMonday);
    for (const char* function : {"a", "b", "c"}) Run(host, web_, function, 15 * kMinute, kMinute);
  }
  const Counts whole = Read().stacks;
  const std::string file = Files().at(1), bytes = Contents(file);
  std::mt19937 random(1);
  int damaged = 0;
  for (int round = 0; round < 100; ++round) {
    std::string flipped = bytes;
    flipped[random() % flipped.size()] ^= static_cast<char>(1 + random() % 255);
    ASSERT_EQ(WriteFile(file, flipped), OkStatus());
    Answer answer = Read();
    ASSERT_EQ(answer.status, OkStatus());
    for (const char* stack : {"a main", "c main"}) ASSERT_EQ(answer.stacks[stack], whole.at(stack));
    ASSERT_LE(answer.stacks["b main"], whole.at("b main"));
    if (answer.stacks["b main"] == whole.at("b main")) continue;
    ++damaged;
    ASSERT_THAT(answer.notes, HasSubstr("its file is damaged"));
    ASSERT_THAT(Gaps(), ElementsAre(Pair("damaged", testing::Le(900))));
  }
  EXPECT_GT(damaged, 50);
}

TEST_F(DiskHistory, AClockThatIsSetBackLosesNothing) {
  SimulatedHost host(*folder_, kMonday);
  Run(host, web_, "first", kHour, kMinute);
  host.SetClock(kMonday);
  Run(host, web_, "second", 10 * kMinute, kMinute);
  Answer twice = Read(Window(kMonday, kMonday + 10 * kMinute));
  EXPECT_EQ(twice.stacks["first main"], 70);
  EXPECT_EQ(twice.stacks["second main"], 70);
  EXPECT_EQ(Read().samples, 700);
  const v1::TimelineResponse timeline = Timeline(6);
  ASSERT_EQ(timeline.events_size(), 1);
  EXPECT_EQ(timeline.events(0).kind(), "clock_set_back");
  EXPECT_EQ(2 * timeline.series(0).cpu_ns(0), timeline.covered_ns(0));
}

TEST_F(DiskHistory, ItKeepsItsTimeWhateverTheClockDoes) {
  Reopen({kHour, kGiB});
  {
    SimulatedHost host(*folder_, kMonday);
    Run(host, web_, "old", 30 * kMinute, kMinute);
    host.SetClock(kMonday + 1000 * kHour);
    Run(host, web_, "new", 20 * kMinute, kMinute);
    EXPECT_EQ(Read().stacks["old main"], 210);
    EXPECT_THAT(Gaps(), ElementsAre(Pair("clock", testing::_)));
    host.SetClock(kMonday - 1000 * kHour);
    Run(host, web_, "newest", kHour, kMinute);
    EXPECT_THAT(Read().stacks, ElementsAre(testing::Key("newest main"), testing::_));
  }
  // Time passes for a daemon that is not running too, once the clock has had time to be put right.
  SimulatedHost host(*folder_, kMonday);
  Run(host, web_, "later", kMinute, kMinute);
  EXPECT_THAT(Read().stacks, Contains(testing::Key("newest main")));
  Run(host, web_, "later", 10 * kMinute, kMinute);
  EXPECT_THAT(Read().stacks, ElementsAre(testing::Key("later main"), testing::_));
}

TEST_F(DiskHistory, ItStaysWithinItsDiskAndDropsTheOldestFirst) {
  constexpr uint64_t kLimit = 128 * kKiB;
  Reopen({kNever, kLimit});
  temp_.Write("history/notes.txt", "");
  SimulatedHost host(*folder_, kMonday);
  std::mt19937_64 random(1);
  for (int step = 0; step < 100; ++step) {
    for (int i = 0; i < 100; ++i) {
      const SimulatedFrame frames[] = {{fmt::format("f{:x}", random())}};
      host.Sample(web_, host.Stack(frames));
    }
    Run(host, web_, fmt::format("step{}", step), kMinute, kMinute);
    uint64_t bytes = 0;
    for (const std::string& file : Files()) bytes += fs::file_size(file);
    ASSERT_LE(bytes, kLimit);
  }
  Answer answer = Read();
  EXPECT_EQ(answer.stacks["step0 main"], 0);
  EXPECT_EQ(answer.stacks["step99 main"], 7);
  EXPECT_THAT(Gaps(), IsEmpty());
  EXPECT_THAT(Files("notes.txt"), Not(IsEmpty()));
  const v1::TimelineResponse held = Timeline();
  EXPECT_NEAR(1.0 * held.disk_lasts_ns() / (held.held().until_ns() - held.held().since_ns()), 1.2,
              0.2);
}

TEST_F(DiskHistory, FilesExpireDuringAPauseToo) {
  Reopen({kHour, kGiB});
  SimulatedHost host(*folder_, kMonday);
  Run(host, web_, "old", 30 * kMinute, kMinute);
  host.SetPaused(true);
  for (int minute = 0; minute < 25; ++minute) host.Step(kMinute);
  EXPECT_EQ(Read().samples, 300);
  for (int minute = 0; minute < 40; ++minute) host.Step(kMinute);
  EXPECT_THAT(Files(".tracer"), IsEmpty());
}

TEST_F(DiskHistory, AFailedWriteAfterAStepOfTheClockDeletesNothing) {
  Reopen({kHour, 256 * kKiB});
  SimulatedHost host(*folder_, kMonday);
  Run(host, web_, "old", 20 * kMinute, kMinute);
  host.SetClock(kMonday + 24 * kHour);
  host.Exec(web_, std::string(200 * kKiB, 'x'));
  for (int step = 0; step < 6; ++step) host.Step();
  EXPECT_EQ(Read().stacks["old main"], 140);
}

TEST_F(DiskHistory, TheTimeThatIsHeldTakesInTheFirstSecondsSamples) {
  SimulatedHost host(*folder_, kMonday + 300 * kMillisecond);
  Run(host, web_, "serve", kSyncPeriodNs);
  const v1::TimelineResponse::Span held = Timeline().held();
  EXPECT_EQ(Read(Window(held.since_ns(), held.until_ns())).samples, 10);
}

TEST_F(DiskHistory, TheTimeThatIsHeldTakesInTheLastMillisecondsRows) {
  {
    SimulatedHost host(*folder_, kMonday);
    Run(host, web_, "serve", kSyncPeriodNs);
    host.Exec(web_, "/bin/last");
    host.Step(kMillisecond / 2);
  }
  const v1::TimelineResponse::Span held = Timeline().held();
  v1::ReadHistoryRequest request;
  request.mutable_window()->set_until_ns(held.until_ns());
  EXPECT_THAT(Read(request).bytes, HasSubstr("/bin/last"));
}

TEST_F(DiskHistory, TimeIsHeldOnlyOnceItsSamplesHaveCome) {
  SimulatedHost host(*folder_, kMonday);
  Run(host, web_, "serve", kSyncPeriodNs);
  host.HoldSamples(true);
  Run(host, web_, "serve", kSyncPeriodNs);
  EXPECT_EQ(Timeline().held().until_ns(), kMonday + kSyncPeriodNs);
  host.HoldSamples(false);
  host.Step(kSecond);
  EXPECT_EQ(Timeline().held().until_ns(), kMonday + 2 * kSyncPeriodNs);
  EXPECT_EQ(Read().samples, 20);

  // If they are stuck, the rest still gets to the disk.
  host.HoldSamples(true);
  Run(host, web_, "serve", 2 * kSyncPeriodNs);
  EXPECT_GE(Timeline().held().until_ns(), kMonday + 3 * kSyncPeriodNs);
}

TEST_F(DiskHistory, RowsThatComeWhileAFileWaitsToEndAreFound) {
  const uint64_t end_ns = kMonday + 15 * kMinute;
  {
    SimulatedHost host(*folder_, end_ns - kSyncPeriodNs);
    host.HoldSamples(true);
    Run(host, web_, "before", kSyncPeriodNs);
    host.Step(kSecond);
    host.OomKill(web_, "web");
    host.Step(kSecond / 2);
    host.HoldSamples(false);
    Run(host, web_, "after", kSecond, kSecond);
  }
  ASSERT_THAT(Files(), testing::SizeIs(2));
  EXPECT_THAT(Gaps(), IsEmpty());
  EXPECT_EQ(Read(Window(0, end_ns)).stacks, (Counts{{"before main", 7}, {"before_less main", 3}}));
  EXPECT_EQ(Read(Window(end_ns)).stacks, (Counts{{"after main", 7}, {"after_less main", 3}}));
  EXPECT_EQ(Timeline().events_size(), 1);
}

TEST_F(DiskHistory, ANameThatComesHoursLateNamesOnlyItsOwnEarlierSamples) {
  const SimulatedTask adas(42, "ada", "job.service", kAda.uid);
  {
    SimulatedHost host(*folder_, kMonday);
    for (const uint64_t address : {0x7010, 0x7030, 0x7040})
      host.Sample(adas, host.JitStack(address));
    host.Sample(web_, host.JitStack(0x7020));
    for (int minute = 0; minute < 130; ++minute) host.Step(kMinute);
    host.NameLate(0x7010, "first");
    host.NameLate(0x7020, "secret");
    for (int minute = 0; minute < 15; ++minute) host.Step(kMinute);
    host.Sample(adas, host.JitStack(0x7010));
    host.NameLate(0x7010, "second");
    host.Step();
  }
  {
    SimulatedHost host(*folder_, kMonday + 3 * kHour);
    host.NameLate(0x7030, "of_another_run");
    host.Step();
  }
  Reopen();
  ASSERT_THAT(Files("rollup"), Not(IsEmpty()));
  for (const auto& [summed, thinned] : {std::pair(false, false), {true, false}, {true, true}}) {
    max_exact_bytes_ = thinned ? 0 : kGiB;
    v1::ReadHistoryRequest request = Window(kMonday, kMonday + kHour);
    request.set_summed(summed);
    EXPECT_EQ(Read(request).stacks,
              (Counts{{"first", 1}, {"secret", 1}, {"[JIT code at 0x7000]", 2}}));
    request.mutable_window()->clear_until_ns();
    const Answer own = Read(request, kAda);
    EXPECT_EQ(own.stacks, (Counts{{"first", 1}, {"second", 1}, {"[JIT code at 0x7000]", 2}}));
    EXPECT_THAT(own.bytes, Not(HasSubstr("secret")));
  }
  ASSERT_THAT(Files("names-"), testing::SizeIs(3));
  Reopen({kNever, 0});
  EXPECT_THAT(Files(".tracer"), IsEmpty());
}

TEST_F(DiskHistory, ARollUpAcrossARestartHasTheLateNamesOfBothRuns) {
  for (const uint64_t run : {0, 1}) {
    SimulatedHost host(*folder_, kMonday + run * 10 * kMinute);
    host.Sample(web_, host.JitStack(0x7010 + run * 0x1000));
    for (uint64_t minute = 0; minute < 2 + run * 130; ++minute) host.Step(kMinute);
    host.NameLate(0x7010 + run * 0x1000, fmt::format("run{}", run));
    host.Step();
  }
  ASSERT_THAT(Files("rollup"), Not(IsEmpty()));
  max_exact_bytes_ = 0;
  EXPECT_EQ(Read(Window(kMonday, kMonday + kHour)).stacks, (Counts{{"run0", 1}, {"run1", 1}}));
}

TEST_F(DiskHistory, APieceHasTheUsageOfItsWindow) {
  const SimulatedTask adas(42, "ada", "job.service", kAda.uid);
  SimulatedHost host(*folder_, kMonday);
  Run(host, web_, "serve", kMinute);
  Run(host, adas, "work", kMinute);
  v1::ReadHistoryRequest request = Window(kMonday + 58 * kSecond, kMonday + 66 * kSecond);
  request.set_summed(false);
  request.add_sources("usage");
  EXPECT_EQ(Read(request).cpu_ns, (Counts{{"web.service", kSecond}, {"job.service", 3 * kSecond}}));
  // Her twelve samples, and not the unit's account.
  EXPECT_THAT(Read(request, kAda).cpu_ns,
              ElementsAre(Pair("job.service", 526 * kMillisecond * 6 / 5)));
  request.mutable_window()->mutable_target()->set_unit("web");
  EXPECT_EQ(Read(request).cpu_ns, (Counts{{"web.service", kSecond}}));
}

TEST_F(DiskHistory, AClosedFileIsSmallerAndHoldsTheSame) {
  std::optional<SimulatedHost> host(std::in_place, *folder_, kMonday);
  host->Exec(web_, "/bin/first");
  Run(*host, web_, "a", 7 * kMinute);
  Run(*host, web_, "b", 7 * kMinute);
  const auto contents = [this] {
    const Answer part = Read(Window(kMonday + 412 * kSecond, kMonday + 433 * kSecond));
    const Answer all = Read(v1::ReadHistoryRequest());
    EXPECT_THAT(all.bytes, HasSubstr("/bin/first"));
    return std::tuple(part.stacks, all.stacks, all.cpu_ns, Timeline(168).series(0).DebugString());
  };
  const auto before = contents();
  const uint64_t open_bytes = fs::file_size(Files().at(0));
  host.reset();
  EXPECT_EQ(contents(), before);
  EXPECT_LT(fs::file_size(Files().at(0)), open_bytes / 2);
}

TEST_F(DiskHistory, AShortWindowOfAClosedFileHasEverySource) {
  {
    SimulatedHost host(*folder_, kMonday);
    Run(host, web_, "a", kMinute);
    host.Exec(web_, "/bin/first");
    Run(host, web_, "a", 10 * kMinute);
  }
  v1::ReadHistoryRequest request;
  *request.mutable_window() = Window(kMonday + 50 * kSecond, kMonday + 70 * kSecond).window();
  const Answer answer = Read(request);
  EXPECT_THAT(answer.bytes, HasSubstr("/bin/first"));
  EXPECT_THAT(answer.cpu_ns, ElementsAre(Pair(testing::_, 10 * kSecond)));
  v1::TimelineRequest timeline;
  timeline.set_buckets(1);
  *timeline.mutable_window() = request.window();
  EXPECT_EQ(Sum(ReadTimeline({*folder_, kRootCaller}, timeline)->series(0).starts()), 1);
}

TEST_F(DiskHistory, ARecordingHasEveryGap) {
  for (int run = 0; run < 13; ++run) {
    SimulatedHost host(*folder_, kMonday + run * kMinute);
    Run(host, web_, "serve", kSyncPeriodNs);
  }
  v1::ReadHistoryRequest request = Window();
  request.set_summed(false);
  EXPECT_THAT(Lines(Read(request).notes),
              testing::AllOf(testing::SizeIs(12), testing::Each(HasSubstr("no data from"))));
}

TEST_F(DiskHistory, OneUsersArgumentsCannotCrowdOutTheOthers) {
  const SimulatedTask flood(42, "flood", "job.service", kBob.uid);
  const SimulatedTask quiet(43, "quiet", "job.service", kAda.uid);
  SimulatedHost host(*folder_, kMonday);
  for (int i = 0; i < 600; ++i) host.Exec(flood, fmt::format("{:x<8000}.", i));
  host.Exec(quiet, "/bin/quiet");
  Run(host, web_, "serve", 2 * kSyncPeriodNs);
  const std::string all = Read(v1::ReadHistoryRequest()).bytes;
  EXPECT_THAT(all, HasSubstr("/bin/quiet"));
  EXPECT_NEAR(all.size(), 4 * kMiB, 100 * kKiB);
  EXPECT_EQ(Sum(Timeline().series(1).starts()), 601);
}

TEST_F(DiskHistory, ALateReadingOfUsageCountsNoTimeTwice) {
  SimulatedHost host(*folder_, kMonday);
  Run(host, web_, "serve", kSyncPeriodNs);
  const SimulatedFrame frames[] = {{"serve"}};
  for (int i = 0; i < 19; ++i) host.Sample(web_, host.Stack(frames));
  // The file is synced without a reading, and the next reading covers that time too.
  host.Step(8 * kSecond);
  host.Use(web_, kSecond, 0, 8 * kMiB);
  host.Step();
  EXPECT_EQ(Sum(Timeline().series(0).cpu_ns()), kSyncPeriodNs / 2 + kSecond);
}

TEST_F(DiskHistory, TwoDaemonsCannotShareAFolder) {
  EXPECT_THAT(MessageOf(HistoryFolder::Open(path_, {kNever, kGiB}, "b1").status()),
              HasSubstr("another daemon"));
}

TEST_F(DiskHistory, APlainUserGetsOnlyWhatWasTheirsThen) {
  // One pid and one unit, which three have in turn. The last is Ada's by uid, but not dumpable.
  const SimulatedTask bobs(42, "secret_bob", "job.service", kBob.uid);
  const SimulatedTask adas(42, "ada", "job.service", kAda.uid);
  const SimulatedTask hidden(42, "secret_agent", "job.service", kAda.uid);
  hidden.labels->mutable_origin()->set_has_owner(false);
  SimulatedHost host(*folder_, kMonday);
  for (const SimulatedTask* task : {&bobs, &adas, &hidden}) {
    const SimulatedFrame frames[] = {
        {"secret_read", "[kernel]"}, {"secret_entry", "[kernel]"}, {task->comm + "_work"}};
    host.Sample(*task, host.Stack(frames));
    host.Exec(*task, "/bin/" + task->comm);
    host.OomKill(*task, "secret_sender");
    host.Use(*task, 4 * kSecond, 0, 8 * kMiB);
    host.Step();
  }
  std::vector<v1::Target> targets(4);
  targets[1].add_pids(42);
  targets[2].set_unit("job");
  targets[3].add_pids(1);
  for (const v1::Target& target : targets) {
    for (const bool summed : {false, true}) {
      v1::ReadHistoryRequest request;
      *request.mutable_window()->mutable_target() = target;
      request.set_summed(summed);
      const Answer answer = Read(request, kAda);
      EXPECT_EQ(answer.stacks, (Counts{{"[kernel] ada_work", 1}})) << target.DebugString();
      EXPECT_THAT(answer.bytes, HasSubstr("/bin/ada"));
      EXPECT_THAT(answer.bytes, Not(HasSubstr("secret")));
      EXPECT_EQ(Read(request).samples, 3);
      EXPECT_THAT(Read(request).bytes, HasSubstr("secret_sender"));
    }
  }
  EXPECT_THAT(Read(Window(), {.uid = kAda.uid, .gid = 5, .scope = Scope::kOwn}).stacks, IsEmpty());

  // The unit's account is of all its processes, so she gets only her own samples' time.
  const v1::TimelineResponse timeline = Timeline(1, kAda);
  EXPECT_NEAR(Sum(timeline.series(0).cpu_ns()), SimulatedHost::kPeriodNs, kMillisecond);
  EXPECT_EQ(timeline.events_size(), 1);
  EXPECT_EQ(timeline.disk_bytes(), 0);
  EXPECT_THAT(timeline.SerializeAsString(), Not(HasSubstr("secret")));
  EXPECT_EQ(Sum(Timeline().series(0).cpu_ns()), 12 * kSecond);
}

TEST_F(DiskHistory, RollUpsKeepTotalsAndSharesAndADamagedOneCostsNothing) {
  const SimulatedTask small(20, "cron", "cron.service");
  SimulatedHost host(*folder_, kMonday);
  std::mt19937 random(1);
  host.OomKill(small, "web");
  for (int minute = 0; minute < 125; ++minute) {
    for (int i = 0; i < 100; ++i) {
      const SimulatedFrame frames[] = {{fmt::format("rare{}", random() % 5000)},
                                       {i < 30 ? "x" : "y"}};
      host.Sample(web_, host.Stack(frames));
    }
    const SimulatedFrame frames[] = {{"job"}};
    host.Sample(small, host.Stack(frames));
    Run(host, web_, "common", kMinute, kMinute);
  }
  ASSERT_EQ(Files("rollup").size(), 2);
  const Answer exact = Read();
  max_exact_bytes_ = 0;
  Answer thinned = Read();
  EXPECT_THAT(thinned.notes, HasSubstr("thinned"));
  EXPECT_LT(thinned.stacks.size(), exact.stacks.size() * 3 / 4);
  EXPECT_EQ(thinned.samples, exact.samples);
  EXPECT_EQ(thinned.stacks["common main"], 125 * 7);
  EXPECT_EQ(thinned.stacks["job"], 125);
  double in_x = 0;
  for (const auto& [stack, count] : thinned.stacks) in_x += stack.ends_with(" x") ? count : 0;
  EXPECT_NEAR(in_x / 12'500, 0.3, 0.03);
  v1::ReadHistoryRequest request = Window();
  request.set_exact(true);
  EXPECT_EQ(Read(request).stacks, exact.stacks);

  for (int round = 0; round < 2; ++round) {
    const v1::TimelineResponse timeline = Timeline(25);
    EXPECT_THAT(timeline.series(0).cpu_ns(), testing::Each(5 * kMinute / 2));
    EXPECT_THAT(timeline.series(0).memory_bytes(), testing::Each(8 * kMiB));
    EXPECT_EQ(timeline.events_size(), 1);
    for (const std::string& file : Files("rollup")) fs::resize_file(file, 400);
  }
  EXPECT_EQ(Read().stacks, exact.stacks);
}

// tests/data/history1 is never written again. A new format gets a folder of its own.
TEST_F(DiskHistory, Format1StillOpens) {
  fs::copy(SourcePath("tests/data/history1"), path_);
  Reopen();
  max_exact_bytes_ = 0;
  EXPECT_EQ(Read().stacks, (Counts{{"a main", 62 * 7}, {"a_less main", 62 * 3}}));
  EXPECT_EQ(Read(Window(kMonday + kMinute, kMonday + 2 * kMinute), kAda).samples, 10);
  EXPECT_EQ(Sum(Timeline(10).series(0).cpu_ns()), 31 * kMinute);
}

TEST_F(DiskHistory, Format1sLateNamesStillOpen) {
  fs::copy(SourcePath("tests/data/history1_late_names"), path_);
  Reopen();
  EXPECT_EQ(Read(Window(0, kMonday + 15 * kMinute)).stacks, (Counts{{"compiled", 1}}));
}

TEST(PastTime, CountsBackFromNow) {
  const auto parse = [](const char* since, const char* until = nullptr) {
    Arguments arguments{.options = {{"since", since}}};
    if (until != nullptr) arguments.options.push_back({"until", until});
    return ParsePastWindow(arguments, kMonday + 9 * kHour);
  };
  EXPECT_EQ(parse("-2h")->since_ns, kMonday + 7 * kHour);
  EXPECT_EQ(parse("2h ago")->since_ns, kMonday + 7 * kHour);
  EXPECT_EQ(parse("03:10Z")->since_ns, kMonday + 190 * kMinute);
  EXPECT_EQ(parse("10:00Z")->since_ns, kMonday - 14 * kHour);
  EXPECT_EQ(parse("23:50Z", "00:10Z")->until_ns, kMonday + 10 * kMinute);
  EXPECT_EQ(parse("2026-02-28T03:10Z", "03:15Z")->until_ns, kMonday - 48 * kHour + 195 * kMinute);
  EXPECT_EQ(parse("03:10Z", "+5m")->until_ns, kMonday + 195 * kMinute);
  EXPECT_EQ(parse("today")->since_ns - parse("yesterday")->since_ns, 24 * kHour);
  EXPECT_EQ(parse("yesterday 03:10")->since_ns - parse("yesterday")->since_ns, 190 * kMinute);
  for (const char* wrong : {"", "soon", "25:00", "+5m", "todayish", "5"}) {
    EXPECT_THAT(MessageOf(parse(wrong).status()), HasSubstr("is not a time")) << wrong;
  }
  EXPECT_THAT(MessageOf(parse("-1h", "-2h").status()), HasSubstr("must be before"));
}

}  // namespace
}  // namespace tracerd::rig
