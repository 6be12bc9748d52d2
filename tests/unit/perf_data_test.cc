// perf.data files that are written by hand, and the cutting of streams to a window.
#include <gmock/gmock.h>

#include <random>

#include "lib/stream/frame_names.h"
#include "lib/stream/reader.h"
#include "lib/stream/window_cutter.h"
#include "tests/support/perf_data_builder.h"

namespace tracerd::rig {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Texts = std::vector<std::string>;
using Messages = std::vector<v1::StreamMessage>;

constexpr uint64_t kCode = 0x400000;
constexpr uint64_t kPage = 0x1000;
constexpr uint64_t kPages = 8;

// Each sample as "TIME EVENT COMM PERIOD FRAME".
struct Listing : Consumer {
  explicit Listing(const Messages& messages, TimeWindow window = {}) {
    StreamReader reader(*this);
    reader.SetWindow(window.since_ns, window.until_ns);
    for (const v1::StreamMessage& message : messages) EXPECT_EQ(reader.Add(0, message), OkStatus());
    EXPECT_EQ(reader.Finish(), OkStatus());
  }

  bool wants_order() const override { return true; }
  void OnRows(const Rows& rows) override {
    for (size_t row = rows.begin; row < rows.end; ++row) {
      const v1::Stack& stack = rows.segment.stack(rows.value(row, rows.schema.Field("stack")));
      samples.push_back(fmt::format("{} {} {} {} {}", rows.time_ns(row), rows.schema.name(),
                                    rows.text(row, rows.schema.Field("comm")),
                                    rows.value(row, rows.schema.Field("period")),
                                    FrameName(rows.segment, rows.segment.frame(stack.frames(0)))));
    }
  }
  void OnNote(const StreamInfo& /*stream*/, const v1::Note& note) override { notes += note.text(); }
  void OnLoss(const StreamInfo& /*stream*/, const v1::Loss& loss) override { lost += loss.count(); }

  Texts samples;
  std::string notes;
  uint64_t lost = 0;
};

StatusOr<Messages> Convert(std::string_view bytes) {
  OneBinary none;
  return ConvertBytes(bytes, none);
}

// Processes that fork, exec, map and are sampled on three CPUs, whose rings are copied in turn.
class RandomRun {
 public:
  RandomRun(unsigned seed, uint64_t records) : random_(seed), file(RandomFields()) {
    file.AddEvent(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK);
    file.AddEvent(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS).sample_period = 1 + Below(2);
    std::string rings[3];
    std::string data;
    for (uint64_t time_ns = 1, next_ring = 0; time_ns <= records || next_ring != 0; ++time_ns) {
      AddRecord(time_ns);
      rings[Below(3)] += std::exchange(file.records, "");
      if (Below(8) != 0) continue;
      data += std::exchange(rings[next_ring], "");
      next_ring = (next_ring + 1) % 3;
      if (next_ring == 0) data += PerfRecordBytes(kFinishedRoundRecord, "");
    }
    file.records = data + rings[0] + rings[1] + rings[2];
  }

  uint64_t Below(uint64_t limit) { return random_() % limit; }

 private:
  struct Task {
    std::string comm;
    // What the start of each page is called.
    Texts pages = Texts(kPages, "[unknown]");
  };

  uint64_t RandomFields() {
    return (random_() &
            (PERF_SAMPLE_ADDR | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU)) |
           (Below(2) ? PERF_SAMPLE_ID : PERF_SAMPLE_IDENTIFIER);
  }

  void AddRecord(uint64_t time_ns) {
    const uint32_t pid = 1 + Below(4);
    const uint32_t other = 1 + Below(4);
    const uint64_t page = Below(kPages);
    const uint64_t kind = Below(12);
    if (kind == 0 || !tasks_.contains(pid)) {
      tasks_[pid] = {fmt::format("task{}", time_ns)};
      file.Exec(time_ns, pid, tasks_[pid].comm);
    } else if (kind == 1 && other != pid) {
      tasks_[other] = tasks_[pid];
      file.Fork(time_ns, other, pid);
    } else if (kind < 5) {
      const uint64_t count = 1 + Below(kPages - page);
      for (uint64_t i = 0; i < count; ++i) {
        tasks_[pid].pages[page + i] = fmt::format("lib{}+{:#x}", time_ns, (3 + i) * kPage);
      }
      file.Map(time_ns, pid, kCode + page * kPage, count * kPage, 3 * kPage,
               fmt::format("/lib{}", time_ns));
    } else {
      const uint32_t event = Below(2);
      file.Sample({time_ns, event, pid, kCode + page * kPage, kind});
      samples.push_back(fmt::format("{} {} {} {} {}", time_ns, event ? "page-faults" : "cpu-clock",
                                    tasks_[pid].comm, kind, tasks_[pid].pages[page]));
    }
  }

  std::mt19937_64 random_;
  std::map<uint32_t, Task> tasks_;

 public:
  PerfDataBuilder file;
  Texts samples;
};

TEST(PerfData, EachShapeOfARandomRunGivesItsSamplesInOrderWithWhatWasMappedThen) {
  for (unsigned seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    RandomRun run(seed, 300);
    const size_t piece_bytes = 1 + run.Below(900);
    for (const std::string& bytes : {run.file.AsFile(), run.file.AsPipe(),
                                     run.file.AsFile(piece_bytes), run.file.AsPipe(piece_bytes)}) {
      const Messages messages = Convert(bytes).value();
      ASSERT_EQ(Listing(messages).samples, run.samples);
      EXPECT_EQ(messages.back().summary().delivered(), run.samples.size());
    }
  }
}

TEST(PerfData, AFileThatIsCutAnywhereGivesItsWholeSamplesAndSaysSo) {
  PerfDataBuilder file(0);
  file.AddEvent(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK);
  for (uint64_t time_ns = 1; time_ns <= 5; ++time_ns) file.Sample({time_ns});
  const std::string bytes = file.AsFile();
  const size_t first_sample = bytes.find(file.records);
  for (size_t size = 0; size < bytes.size(); ++size) {
    SCOPED_TRACE(size);
    const StatusOr<Messages> messages = Convert(bytes.substr(0, size));
    ASSERT_EQ(messages.ok(), size >= first_sample) << messages.status();
    if (!messages.ok()) continue;
    const Listing listing(*messages);
    EXPECT_EQ(listing.samples.size(),
              std::min<size_t>((size - first_sample) * 5 / file.records.size(), 5));
    EXPECT_THAT(listing.notes, HasSubstr("perf.data is cut short"));
  }
}

TEST(PerfData, WhatIsTooLargeOrNestedIsRefused) {
  const auto refusal = [](const std::string& records, size_t piece_bytes) {
    PerfDataBuilder file(0);
    file.AddEvent(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK);
    file.records = records;
    return MessageOf(Convert(file.AsPipe(piece_bytes)).status());
  };
  const auto repeated = [](const std::string& record, size_t count) {
    std::string records;
    while (count-- > 0) records += record;
    return records;
  };
  EXPECT_THAT(refusal(PerfRecordBytes(kCompressedRecord, "inner"), 100), HasSubstr("nests"));
  EXPECT_THAT(refusal(repeated(PerfRecordBytes(kFinishedRoundRecord, ""), 200'000), 60'000),
              HasSubstr("expand further"));
  EXPECT_THAT(refusal(PerfRecordBytes(kTracingDataRecord, PackedBytes(UINT32_MAX)), 0),
              HasSubstr("a section of over"));
  const std::string event =
      PerfRecordBytes(kAttrRecord, PackedBytes(perf_event_attr{.size = sizeof(perf_event_attr)}));
  EXPECT_THAT(refusal(repeated(event, PerfRun::kMaxEvents), 0), HasSubstr("over 16384 events"));
  EXPECT_THAT(MessageOf(Convert("2ELIFREP and more bytes").status()), HasSubstr("big-endian"));
}

TEST(PerfData, ALossThatIsRecordedTwiceCountsOnce) {
  PerfDataBuilder file(0);
  file.AddEvent(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK);
  file.Other(PERF_RECORD_LOST, 1, PackedBytes(0UL, 3UL));
  file.Sample({2});
  file.Other(PERF_RECORD_LOST, 3, PackedBytes(0UL, 4UL));
  file.Other(PERF_RECORD_LOST_SAMPLES, 0, PackedBytes(9UL));
  const Messages messages = Convert(file.AsFile()).value();
  EXPECT_EQ(Listing(messages).lost, 9);
  EXPECT_EQ(messages.back().summary().lost(), 9);
}

TEST(PerfData, AKernelThatHasMovedIsNamedButNotAModuleThatHas) {
  constexpr uint64_t kText = 0xffffffff81000000;
  constexpr uint64_t kModules = 0xffffffffc0000000;
  OneBinary code;
  code.shift = 0x200000;
  code.kallsyms =
      "ffffffff81200000 T _stext\nffffffff81200100 T vfs_read\nffffffff81200200 T _etext\n"
      "ffffffffc0000000 t pcm_open\t[snd_pcm]\nffffffffc0000800 t ext4_first\t[ext4]\n"
      "ffffffffc0001000 t ext4_second\t[ext4]\n";
  PerfDataBuilder file(PERF_SAMPLE_BRANCH_STACK | PERF_SAMPLE_WEIGHT);
  file.AddEvent(PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES);
  file.Map(0, -1, kText, 0x200, kText, "[kernel.kallsyms]_text");
  file.Map(0, -1, kModules, 0x800, 0, "/lib/modules/snd-pcm.ko.xz");
  file.Map(0, -1, kModules + kPage, kPage, 0, "[ext4]");
  for (const uint64_t ip : {kText + 0x110, kModules + 8, kModules + kPage + 8}) {
    file.Sample({.time_ns = 1, .ip = ip, .rest = PackedBytes(1UL, 0UL, 0UL, 0UL, 7UL)});
  }
  EXPECT_THAT(Listing(ConvertBytes(file.AsFile(), code).value()).samples,
              ElementsAre("1 cycles swapper 1 vfs_read", "1 cycles swapper 1 pcm_open",
                          "1 cycles swapper 1 [ext4]+0xffffffffc0001008"));
}

TEST(WindowCutter, ACutStreamHasTheRowsThatTheWindowShows) {
  for (unsigned seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    RandomRun run(seed, 200);
    Messages messages = Convert(run.file.AsFile()).value();
    const TimeWindow window{run.Below(100), 100 + run.Below(150)};
    const Texts expected = Listing(messages, window).samples;
    WindowCutter cutter;
    for (v1::StreamMessage& message : messages) cutter.Cut(window, message);
    EXPECT_EQ(Listing(messages).samples, expected);
    EXPECT_EQ(messages.back().summary().delivered(), expected.size());
  }
}

}  // namespace
}  // namespace tracerd::rig
