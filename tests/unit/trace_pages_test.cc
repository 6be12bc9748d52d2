// Raw pages, stacks and loss, and the kernel's text for the same records.
#include <gmock/gmock.h>

#include <random>

#include "lib/base/text.h"
#include "lib/tracefmt/cpu_stream.h"
#include "lib/tracefmt/event_format.h"
#include "lib/tracefmt/page.h"
#include "lib/tracefmt/trace_line.h"
#include "tests/rig/files.h"

namespace tracerd {
namespace {

using testing::ElementsAre;

constexpr StackLayout kStacks = {.type = 4, .depth_offset = 8, .callers_offset = 16};
constexpr uint8_t kInInterrupt = 0x08;

class Page {
 public:
  explicit Page(uint64_t time_ns) : time_ns_(time_ns) {}

  Page& Event(uint32_t delta, uint32_t number, uint8_t flags = 0) {
    return Words({delta << 5 | 3, 100U | flags << 16, 1, number});
  }
  // In the long form, whose length is a word of its own.
  Page& Stack(uint32_t leaf, uint8_t flags = 0) {
    return Words({0, 28, kStacks.type | static_cast<uint32_t>(flags) << 16, 1, 1, 0, leaf, 0});
  }
  Page& Words(std::initializer_list<uint32_t> words) {
    for (const uint32_t word : words) data_.append(reinterpret_cast<const char*>(&word), 4);
    return *this;
  }
  Page& AfterLoss(std::optional<uint64_t> count) {
    // The kernel adds these as ints, so the top half is set too.
    flags_ = 0xffffffff80000000 | (count ? 1 << 30 : 0);
    lost_ = count.value_or(0);
    return *this;
  }

  std::string Bytes() const {
    const auto word = [](uint64_t value) {
      return std::string(reinterpret_cast<char*>(&value), 8);
    };
    std::string bytes = word(time_ns_) + word(data_.size() | flags_) + data_ + word(lost_);
    bytes.resize(4096);
    return bytes;
  }

 private:
  uint64_t time_ns_;
  std::string data_;
  uint64_t flags_ = 0;
  uint64_t lost_ = 0;
};

// What a sink is told: "7" for an event, "7@70" with its stack's leaf, and "lost 3".
class Story : public RecordSink {
 public:
  static std::vector<std::string> Of(const std::vector<Page>& pages,
                                     std::optional<StackLayout> stacks, uint64_t kernel_lost) {
    Story story;
    std::deque<std::string> held;
    CpuStream stream(0, stacks, [&] { return kernel_lost; });
    for (const Page& page : pages) {
      EXPECT_TRUE(stream.AddPage(held.emplace_back(page.Bytes())));
      while (stream.NextTime() + 1 < stream.last_ns() && stream.NextTime() != kNever) stream.Take();
      stream.PassTaken(story);
    }
    while (stream.NextTime() != kNever) stream.Take();
    stream.PassTaken(story);
    stream.Reconcile(0, story);
    return story.told_;
  }

  void OnRecords(uint32_t, std::span<const RawRecord> records) override {
    for (const RawRecord& record : records) {
      told_.push_back(std::to_string(LoadUnaligned<uint32_t>(record.data + 8)));
      if (record.kernel_depth == 0) continue;
      told_.back() += fmt::format("@{}", LoadUnaligned<uint64_t>(record.kernel_stack));
    }
  }
  void OnLoss(uint32_t, uint64_t, uint64_t events) override {
    told_.push_back(fmt::format("lost {}", events));
  }

 private:
  std::vector<std::string> told_;
};

TEST(TracePage, GivesTheRecordsThatThreeKernelsPrinted) {
  for (const std::string kernel : {"6.1", "6.12", "7.3"}) {
    SCOPED_TRACE(kernel);
    const auto read = [&](const std::string& file) {
      return rig::Contents(rig::SourcePath("tests/data/ftrace/" + kernel + "/" + file));
    };
    const std::string page = read("page.bin");
    const std::string text = read("trace.txt");
    const EventFormat lseek = ParseEventFormat(read("sys_enter_lseek.format")).value();
    const EventFormat exec = ParseEventFormat(read("sched_process_exec.format")).value();
    std::vector<RawRecord> records;
    const PageSummary summary = ReadPage(page, records);
    EXPECT_FALSE(summary.damaged || summary.follows_loss);
    const std::vector<std::string_view> lines = Lines(text);
    ASSERT_EQ(records.size(), lines.size());
    ASSERT_EQ(records.size(), 14);
    for (size_t i = 0; i < lines.size(); ++i) {
      const RawRecord& record = records[i];
      const TraceLine line = ParseTraceLine(lines[i]).value();
      EXPECT_EQ((record.time_ns + 500) / 1000 * 1000, line.time_ns);
      EXPECT_EQ(RecordTid(record.data), line.tid);
      EXPECT_EQ(RecordPreemptCount(record.data), line.preempt_count);
      std::string expected = "task_rename: ";
      if (RecordType(record.data) == lseek.id) {
        expected = fmt::format("offset: {},", lseek.Find("offset")->Integer(record.data));
      } else if (RecordType(record.data) == exec.id) {
        expected = fmt::format("filename={} pid=", exec.Find("filename")->Bytes(record.bytes()));
      }
      EXPECT_THAT(std::string(line.body), testing::HasSubstr(expected));
    }
  }
}

TEST(TracePage, KeepsTimeAcrossExtendsStampsAndDiscardedRecords) {
  constexpr uint64_t kStart = (uint64_t{1} << 59) + 1000;
  const std::string page = Page(kStart)
                               .Event(5, 1)
                               .Words({7 << 5 | 30, 2})
                               .Event(0, 2)
                               .Words({3 << 5 | 29, 12, 0, 0})
                               .Event(1, 3)
                               .Words({9 << 5 | 31, 5})
                               .Event(0, 4)
                               .Words({29, 0})
                               .Event(0, 5)
                               .Bytes();
  std::vector<RawRecord> records;
  EXPECT_FALSE(ReadPage(page, records).damaged);
  std::vector<uint64_t> times;
  for (const RawRecord& record : records) times.push_back(record.time_ns - kStart);
  EXPECT_THAT(times, ElementsAre(5, (2 << 27) + 12, (2 << 27) + 16, (5 << 27) + 9 - 1000));
}

TEST(TracePage, NeverPointsOutsideADamagedPage) {
  std::mt19937 random(3);
  const std::string real = rig::Contents(rig::SourcePath("tests/data/ftrace/6.12/page.bin"));
  for (int round = 0; round < 2000; ++round) {
    std::string page = real.substr(0, round % 4 == 0 ? random() % real.size() : real.size());
    for (int i = 0; i < 8 && !page.empty(); ++i) {
      page[random() % std::min<size_t>(page.size(), 700)] = static_cast<char>(random());
    }
    std::vector<RawRecord> records;
    ReadPage(page, records);
    for (const RawRecord& record : records) {
      ASSERT_GE(record.size, kRecordHeaderSize);
      ASSERT_LE(record.data + record.size - page.data(), page.size());
    }
  }
}

TEST(CpuStream, PutsEachLossInItsPlaceEvenBehindATimeRecord) {
  EXPECT_THAT(Story::Of({Page(10).Event(0, 1), Page(20).AfterLoss(3).Words({30, 0}).Event(0, 5),
                         Page(30).AfterLoss(2).Event(0, 8)},
                        std::nullopt, 9),
              ElementsAre("1", "lost 3", "5", "lost 2", "8", "lost 4"));
}

TEST(CpuStream, TakesAnUnknownCountFromTheKernelAndCountsItOnce) {
  EXPECT_THAT(
      Story::Of({Page(10).AfterLoss(std::nullopt).Event(0, 1), Page(20).AfterLoss(2).Event(0, 2)},
                std::nullopt, 7),
      ElementsAre("lost 7", "1", "lost 0", "2"));
}

TEST(CpuStream, JoinsStacksAcrossPagesAndInterrupts) {
  EXPECT_THAT(Story::Of({Page(10).Event(0, 1).Stack(10).Event(5, 2), Page(20)
                                                                         .Stack(20)
                                                                         .Event(1, 3)
                                                                         .Event(1, 4, kInInterrupt)
                                                                         .Stack(40, kInInterrupt)
                                                                         .Stack(30)},
                        kStacks, 0),
              ElementsAre("1@10", "2@20", "3@30", "4@40"));
}

TEST(CpuStream, SaysWhichEventStillAwaitsItsStack) {
  CpuStream stream(0, kStacks, [] { return 0; });
  const std::string first =
      Page(10).Event(0, 1).Event(5, 2, kInInterrupt).Stack(20, kInInterrupt).Bytes();
  const std::string second = Page(20).Stack(10).Bytes();
  ASSERT_TRUE(stream.AddPage(first));
  EXPECT_EQ(stream.AwaitsStackSince(), 10);
  ASSERT_TRUE(stream.AddPage(second));
  EXPECT_EQ(stream.AwaitsStackSince(), kNever);
}

TEST(CpuStream, CountsLostEventsAndNotTheirStacks) {
  // Lost: the stack of 2, both records of 3, and the event 4, whose stack must not go to 2.
  EXPECT_THAT(Story::Of({Page(10).Event(0, 1).Stack(10).Event(1, 2),
                         Page(20).AfterLoss(4).Stack(40).Event(1, 5).Stack(50)},
                        kStacks, 4),
              ElementsAre("1@10", "2", "lost 2", "5@50"));
}

TEST(TraceLine, ReadsEveryLayoutAndOddNames) {
  const TraceLine line =
      ParseTraceLine("      [a-1] x: y-42      (     40) [003] dNh21    12.000345: e: v").value();
  EXPECT_EQ(line.comm, "[a-1] x: y");
  EXPECT_EQ(std::tuple(line.tid, line.pid, line.cpu), std::tuple(42U, 40U, 3U));
  EXPECT_EQ(std::tuple(line.flags, line.preempt_count), std::tuple(0x2d, 0x12));
  EXPECT_EQ(line.time_ns, 12'000'345'000);
  EXPECT_EQ(line.body, "e: v");
  EXPECT_EQ(ParseTraceLine("          <idle>-0       [000]     1.000000: a <-b").value().body,
            "a <-b");
  for (const char* other : {"", "# tracer: nop", " => schedule", "CPU:1 [LOST 12 EVENTS]"}) {
    EXPECT_FALSE(ParseTraceLine(other).has_value()) << other;
  }
}

}  // namespace
}  // namespace tracerd
