// A recording's outside: its header, zstd, and the records with their checksums.
#include "lib/binary/bytes.h"
#include "lib/stream/recording.h"
#include "tests/fuzz/checks.h"
#include "tests/fuzz/input.h"
#include "tests/fuzz/parser.h"
#include "tests/fuzz/stored_recording.h"
#include "tests/rig/files.h"

namespace tracerd::fuzz {
namespace {

// A few bytes of zstd can hold millions of empty messages.
constexpr size_t kMaxMessages = 100;

struct Content {
  std::vector<std::string> messages;
  bool whole = false;
};

Content ReadBack(std::string_view bytes, bool by_index = false) {
  const MemoryFile file(bytes);
  const auto reader = RecordingReader::Open(file.path());
  Content content;
  if (!reader.ok()) return content;
  const TimeWindow all_time;
  if (by_index) (*reader)->Narrow({&all_time, 1});
  while (const auto record = (*reader)->Next().value()) {
    if (content.messages.size() == kMaxMessages) return content;
    content.messages.emplace_back(record->message);
  }
  content.whole = (*reader)->warning().empty();
  return content;
}

bool ReadRecordingFile(std::string_view input) {
  const Content content = ReadBack(input);
  ReadBack(input, /*by_index=*/true);
  const Content half = ReadBack(input.substr(0, input.size() / 2));
  Require(std::ranges::mismatch(half.messages, content.messages).in1 == half.messages.end() ||
              !content.whole,
          "a cut file gives the first of its messages");
  return !content.messages.empty();
}

Seeds RecordingSeeds() {
  return {rig::Contents(rig::SourcePath("tests/data/recordings/version1.tracer")),
          rig::Contents(rig::SourcePath("tests/data/recordings/version2.tracer")),
          StoredRecording({.streams = 2}, {{0, "first"}, {1, ""}, {1, "third"}})};
}

// The first part is how many bytes to cut off what the writer makes of the others.
bool WriteAndRead(std::string_view input) {
  const Parts parts(input);
  if (parts.size() > kMaxMessages) return false;
  const MemoryFile file;
  const auto writer = RecordingWriter::Create(file.fd()).value();
  std::vector<std::string> messages;
  for (size_t i = 1; i < parts.size(); ++i)
    RequireOk(writer->Add(0, messages.emplace_back(parts[i])));
  RequireOk(writer->Finish());

  const std::string bytes = file.Contents();
  const size_t cut = LoadAt<uint8_t>(parts[0], 0) % bytes.size();
  const Content content = ReadBack(bytes.substr(0, bytes.size() - cut));
  Require(content.whole == (cut == 0), "a cut file says so, and no other");
  if (cut != 0) messages.resize(std::min(messages.size(), content.messages.size()));
  Require(content.messages == messages, "messages read back, up to the cut");
  return !messages.empty();
}

Seeds RoundTripSeeds() {
  return {Parts::Join({"", "first", "second"}), Parts::Join({"\5", "first", "", "third"})};
}

const Registered<Parser> kRecordingFiles(
    {.target = "recordings", .name = "files", .seeds = RecordingSeeds, .run = ReadRecordingFile});
const Registered<Parser> kRoundTrips(
    {.target = "recordings", .name = "round_trips", .seeds = RoundTripSeeds, .run = WriteAndRead});

}  // namespace
}  // namespace tracerd::fuzz
