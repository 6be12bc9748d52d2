// A recording that is narrowed by its index shows a window as the whole file does.
#include <gmock/gmock.h>

#include <filesystem>
#include <random>

#include "lib/stream/batch_builder.h"
#include "lib/stream/reader.h"
#include "lib/stream/recording.h"
#include "lib/stream/schema.h"
#include "tests/rig/files.h"

namespace tracerd::rig {
namespace {

constexpr uint64_t kSeconds = 80;

class Collector : public Consumer {
 public:
  void OnRows(const Rows& rows) override {
    for (size_t row = rows.begin; row < rows.end; ++row) {
      seen.push_back(fmt::format("{} {:.20}", rows.time_ns(row), rows.text(row, 1)));
    }
  }
  void OnNote(const StreamInfo& /*stream*/, const v1::Note& note) override {
    seen.push_back(note.text());
  }
  void OnSummary(const StreamInfo& /*stream*/, const v1::Summary& /*summary*/) override {
    seen.emplace_back("summary");
  }

  std::vector<std::string> seen;
  size_t messages = 0;
};

class RecordingIndex : public testing::Test {
 protected:
  // A source of large rows and short segments, and one whose only segment defines little and early.
  void SetUp() override {
    const Fd file = Open(path_, O_WRONLY | O_CREAT).value();
    const auto writer = RecordingWriter::Create(file.get()).value();
    v1::StreamMessage message;
    const auto add = [&] { EXPECT_EQ(writer->Add(0, message.SerializeAsString()), OkStatus()); };
    for (int i = 0; i < 2; ++i) message.mutable_header()->mutable_spec()->add_sources();
    add();
    const auto publish = [&](const v1::Batch& batch, uint64_t /*rows*/) {
      *message.mutable_batch() = batch;
      add();
    };
    BatchBuilder large(0, publish), small(1, publish);
    for (BatchBuilder* builder : {&large, &small}) {
      builder->AddTable(MakeSchema("row", "", {{"text", v1::Field::STRING}}));
    }
    for (uint64_t second = 1; second <= kSeconds; ++second) {
      for (BatchBuilder* builder : {&large, &small}) {
        const uint32_t text =
            builder->String(builder == &large ? std::to_string(second) + std::string(700'000, 'x')
                                              : std::to_string(second == 30 || second > 70));
        uint64_t* row = builder->AddRow(0);
        // One comes far too late.
        row[0] = (second == 50 ? 5 : second) * kSecond;
        row[1] = text;
        if (second == 20) builder->AddNote("note", "said once");
        builder->Flush(second * kSecond);
      }
    }
    message.mutable_summary();
    add();
    EXPECT_EQ(writer->Finish(), OkStatus());
  }

  Collector Read(TimeWindow window, bool narrows) const {
    const auto recording = RecordingReader::Open(path_).value();
    if (narrows) recording->Narrow({&window, 1});
    Collector collector;
    StreamReader reader(collector);
    reader.SetWindow(window.since_ns, window.until_ns);
    while (const auto record = recording->Next().value()) {
      v1::StreamMessage message;
      EXPECT_TRUE(message.ParseFromString(std::string(record->message)));
      EXPECT_EQ(reader.Add(0, message), OkStatus());
      ++collector.messages;
    }
    EXPECT_EQ(recording->warning().empty(), is_whole_);
    return collector;
  }

  TempDir temp_;
  const std::string path_ = temp_.Path("large.tracer");
  bool is_whole_ = true;
};

TEST_F(RecordingIndex, AWindowIsTheSameWithIt) {
  std::mt19937 random(1);
  for (uint64_t since :
       {uint64_t{5}, kSeconds, random() % kSeconds, random() % kSeconds, random() % kSeconds}) {
    const TimeWindow window{since * kSecond, (since + 1 + random() % 10) * kSecond};
    const Collector narrowed = Read(window, true), whole = Read(window, false);
    EXPECT_EQ(narrowed.seen, whole.seen) << since;
    EXPECT_LT(narrowed.messages, whole.messages * 2 / 3) << since;
  }
}

TEST_F(RecordingIndex, AFileThatHasLostItIsReadFromItsStart) {
  const TimeWindow window{kSeconds * kSecond, kNever};
  const Collector whole = Read(window, true);
  std::filesystem::resize_file(path_, std::filesystem::file_size(path_) - 20);
  is_whole_ = false;
  EXPECT_EQ(Read(window, true).seen, whole.seen);
}

}  // namespace
}  // namespace tracerd::rig
