#include <sys/mman.h>

#include <random>

#include "daemon/store/subscription.h"
#include "lib/stream/batch_builder.h"
#include "lib/stream/reader.h"
#include "lib/stream/recording.h"
#include "lib/stream/schema.h"
#include "tests/rig/rig.h"

namespace tracerd {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

struct Seen {
  uint64_t time_ns;
  uint64_t value;
  std::string text;
  bool operator==(const Seen&) const = default;
};

class Collector : public Consumer {
 public:
  bool wants_order() const override { return true; }
  void OnRows(const Rows& batch) override {
    for (size_t row = batch.begin; row < batch.end; ++row) {
      rows.push_back({batch.time_ns(row), batch.value(row, batch.schema.Field("value")),
                      std::string(batch.text(row, batch.schema.Field("text")))});
    }
  }
  void OnLoss(const StreamInfo& /*stream*/, const v1::Loss& loss) override {
    lost += loss.count();
    rows_before_loss = rows.size();
  }
  void OnCleared(const StreamInfo& /*stream*/) override { rows.clear(); }
  void OnSummary(const StreamInfo& /*stream*/, const v1::Summary& last) override { summary = last; }

  std::vector<Seen> rows;
  uint64_t lost = 0;
  size_t rows_before_loss = 0;
  v1::Summary summary;
};

// Builders that feed a real history.
class Producer {
 public:
  explicit Producer(size_t sources, Retention retention = {1 << 30, kNever},
                    SegmentLimits limits = {4096})
      : history(std::make_shared<History>(sources, retention)) {
    v1::Header header;
    for (uint32_t source = 0; source < sources; ++source) {
      header.mutable_spec()->add_sources()->mutable_events();
      builders.emplace_back(
          source, [this](const v1::Batch& batch, uint64_t rows) { history->Append(batch, rows); },
          limits);
      for (const char* name : {"even", "odd"}) {
        builders.back().AddTable(
            MakeSchema("test", name, {{"value"}, {"text", v1::Field::STRING}}));
      }
    }
    history->Begin(header);
  }

  void Add(size_t source, const Seen& seen) {
    BatchBuilder& builder = builders[source];
    uint64_t* row = builder.AddRow(seen.value % 2);
    row[0] = seen.time_ns;
    row[1] = seen.value;
    row[2] = builder.String(seen.text);
    builder.FlushIfFull();
    added.push_back(seen);
  }
  void AddMany(size_t count) {
    for (size_t i = 0; i < count; ++i) {
      const uint64_t value = random() % 3 == 0 ? random() : random() % 4;
      Add(random() % builders.size(),
          {added.size() + 1, value, fmt::format("text {}", value % 50)});
    }
    for (BatchBuilder& builder : builders) builder.Flush(added.size());
  }

  std::shared_ptr<History> history;
  std::deque<BatchBuilder> builders;
  std::vector<Seen> added;
  std::mt19937_64 random{1};
};

std::vector<std::string> Drain(Subscription& subscription) {
  std::vector<std::string> messages;
  while (const SharedMessage message = *subscription.Next()) messages.push_back(*message);
  return messages;
}

Collector Read(const std::vector<std::string>& messages, v1::Cursor* cursor = nullptr) {
  Collector collector;
  StreamReader reader(collector);
  for (const std::string& bytes : messages) {
    v1::StreamMessage message;
    EXPECT_TRUE(message.ParseFromString(bytes));
    EXPECT_EQ(reader.Add(0, message), OkStatus());
    if (cursor != nullptr && message.has_cursor()) *cursor = message.cursor();
  }
  EXPECT_EQ(reader.Finish(), OkStatus());
  return collector;
}

std::vector<std::string> UntilNow(Producer& producer, SubscribeOptions options = {}) {
  options.until_now = true;
  return Drain(*producer.history->Subscribe(options));
}

TEST(Stream, RowsOfSeveralSourcesComeBackExactAndInTimeOrder) {
  Producer producer(3);
  producer.AddMany(20'000);
  EXPECT_GT(producer.builders[0].segment(), 5);
  const Collector read = Read(UntilNow(producer));
  EXPECT_TRUE(read.rows == producer.added);
  EXPECT_EQ(read.summary.delivered(), 20'000);
}

TEST(Stream, ThePartsOfATotalNeverGrowOldAndAreALossIfTheyDoNotFit) {
  Producer roomy(1, {.max_bytes = 1 << 30, .keep_ns = 1, .totalled_sources = {0}});
  roomy.AddMany(20'000);
  EXPECT_TRUE(Read(UntilNow(roomy)).rows == roomy.added);

  Producer cramped(1, {.max_bytes = 16'384, .keep_ns = 1, .totalled_sources = {0}});
  cramped.AddMany(20'000);
  const v1::Summary summary = Read(UntilNow(cramped)).summary;
  EXPECT_GT(summary.lost(), 0);
  EXPECT_EQ(summary.delivered() + summary.lost(), 20'000);
}

TEST(Stream, ALossComesInItsPlace) {
  Producer producer(1);
  producer.Add(0, {10, 0, "a"});
  producer.builders[0].AddLoss(kKernelStage, 7, 15);
  producer.Add(0, {20, 0, "b"});
  producer.builders[0].Flush(20);
  const Collector read = Read(UntilNow(producer));
  EXPECT_EQ(read.rows_before_loss, 1);
  EXPECT_EQ(read.summary.lost(), 7);
}

TEST(Stream, ASlowSubscriberIsToldExactlyWhatItMissed) {
  Producer producer(2, {.max_bytes = 32 << 10});
  const auto slow = producer.history->Subscribe();
  producer.AddMany(50'000);
  EXPECT_LE(producer.history->totals().bytes, 32 << 10);
  producer.history->End({});
  const Collector read = Read(Drain(*slow));
  EXPECT_GT(read.lost, 0);
  EXPECT_EQ(read.rows.size() + read.lost, 50'000);
  EXPECT_EQ(read.summary.delivered(), read.rows.size());
  EXPECT_EQ(read.summary.lost(), read.lost);
  for (const Seen& row : read.rows) ASSERT_TRUE(row == producer.added[row.time_ns - 1]);
}

TEST(Stream, ALateSubscriberHasLostNothing) {
  Producer producer(2, {.max_bytes = 32 << 10, .keep_ns = kNever});
  producer.builders[0].AddLoss(kKernelStage, 7, 1);
  producer.AddMany(50'000);
  const Collector read = Read(UntilNow(producer));
  EXPECT_TRUE(read.rows.back() == producer.added.back());
  EXPECT_EQ(read.lost + read.summary.lost(), 0);
}

TEST(Stream, WhatAHistoryWasToKeepAndCouldNotIsALossUntilItIsCleared) {
  Producer producer(2, {.max_bytes = 32 << 10, .keep_ns = kNever, .reports_shortfall = true});
  producer.builders[0].AddLoss(kKernelStage, 7, 1);
  producer.AddMany(50'000);
  const Collector read = Read(UntilNow(producer));
  EXPECT_EQ(read.rows.size() + read.lost, 50'000);
  EXPECT_EQ(read.summary.delivered() + read.summary.lost(), 50'007);
  EXPECT_EQ(Read(UntilNow(producer, {.from_now = true})).summary.lost(), 0);

  producer.history->Clear();
  producer.AddMany(20'000);
  const Collector cleared = Read(UntilNow(producer));
  EXPECT_EQ(cleared.summary.delivered() + cleared.summary.lost(), 20'000);
}

TEST(Stream, ACursorResumesInsideASegmentWithNothingRepeated) {
  Producer producer(2, {1 << 30, kNever}, {});
  producer.AddMany(100);
  v1::Cursor cursor;
  std::vector<Seen> rows = Read(UntilNow(producer), &cursor).rows;
  producer.AddMany(100);
  for (const Seen& row : Read(UntilNow(producer, {.after = cursor})).rows) rows.push_back(row);
  EXPECT_TRUE(rows == producer.added);
}

TEST(Stream, ClearDropsTheHistoryButNotItsDefinitions) {
  Producer producer(1, {1 << 30, kNever}, {});
  producer.Add(0, {1, 0, "kept"});
  producer.builders[0].Flush(1);
  producer.history->Clear();
  producer.Add(0, {2, 0, "kept"});
  producer.builders[0].Flush(2);
  EXPECT_THAT(Read(UntilNow(producer)).rows, ElementsAre(Seen{2, 0, "kept"}));
}

TEST(Stream, RowsWaitUntilTheLastOfVeryManyStreamsIsAbandoned) {
  constexpr size_t kStreams = UINT16_MAX;
  Producer producer(1);
  producer.AddMany(10);
  Collector collector;
  StreamReader reader(collector, kStreams);
  for (const std::string& bytes : UntilNow(producer)) {
    v1::StreamMessage message;
    ASSERT_TRUE(message.ParseFromString(bytes));
    ASSERT_EQ(reader.Add(0, message), OkStatus());
  }
  for (size_t stream = 1; stream + 1 < kStreams; ++stream) reader.Abandon(stream);
  EXPECT_TRUE(collector.rows.empty());
  reader.Abandon(kStreams - 1);
  EXPECT_EQ(collector.rows, producer.added);
}

TEST(Stream, AGarbledMessageIsRefusedOrReadButNeverCrashes) {
  Producer producer(2);
  producer.AddMany(300);
  const std::vector<std::string> messages = UntilNow(producer);
  int refused = 0;
  for (int round = 0; round < 1000; ++round) {
    std::vector<std::string> garbled = messages;
    std::string& victim = garbled[producer.random() % garbled.size()];
    victim[producer.random() % victim.size()] = static_cast<char>(producer.random());
    Collector collector;
    StreamReader reader(collector);
    const google::protobuf::LogSilencer quiet;
    v1::StreamMessage message;
    refused += !std::all_of(garbled.begin(), garbled.end(), [&](const std::string& bytes) {
      return message.ParseFromString(bytes) && reader.Add(0, message).ok();
    });
  }
  EXPECT_GT(refused, 0);
}

class RecordingFile : public testing::Test {
 protected:
  void SetUp() override {
    producer_.AddMany(400);
    const Fd file = *Open(path_, O_WRONLY | O_CREAT);
    const auto writer = *RecordingWriter::Create(file.get());
    for (const std::string& message : UntilNow(producer_))
      ASSERT_EQ(writer->Add(0, message), OkStatus());
    ASSERT_EQ(writer->Finish(), OkStatus());
    bytes_ = rig::Contents(path_);
  }

  // The warning, after checking that the rows are a prefix of the true ones.
  StatusOr<std::string> Replay(std::string_view bytes, size_t& rows) {
    EXPECT_EQ(WriteFile(path_, bytes), OkStatus());
    Collector collector;
    auto warning = ReplayRecording(path_, collector);
    rows = collector.rows.size();
    EXPECT_TRUE(rows <= producer_.added.size() &&
                std::equal(collector.rows.begin(), collector.rows.end(), producer_.added.begin()));
    return warning;
  }

  Producer producer_{1, {1 << 30, kNever}, {1024}};
  // In memory, since it is rewritten thousands of times.
  Fd memory_{memfd_create("recording", MFD_CLOEXEC)};
  std::string path_ = fmt::format("/proc/self/fd/{}", memory_.get());
  std::string bytes_;
};

TEST_F(RecordingFile, CutAtAnyByteItGivesItsWholeBatchesAndAWarning) {
  size_t rows = 0;
  for (size_t size = 0, before = 0; size < bytes_.size(); ++size, before = rows) {
    const StatusOr<std::string> warning = Replay(bytes_.substr(0, size), rows);
    ASSERT_THAT(warning.value_or(MessageOf(warning.status())), HasSubstr("cut short")) << size;
    ASSERT_TRUE(warning.ok() || before == 0) << size;
    ASSERT_GE(rows, before);
  }
  EXPECT_EQ(rows, 400);
  EXPECT_EQ(Replay(bytes_, rows).value_or("an error"), "");
}

TEST_F(RecordingFile, AChangedByteNeverGivesAWrongRow) {
  for (size_t at = 16; at < bytes_.size(); at += 3) {
    std::string changed = bytes_;
    changed[at] ^= 0x10;
    size_t rows = 0;
    const auto warning = Replay(changed, rows);
    ASSERT_TRUE(rows == 400 || !warning.ok() || !warning->empty()) << at;
  }
}

}  // namespace
}  // namespace tracerd
