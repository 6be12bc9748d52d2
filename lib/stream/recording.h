// A recording: the messages of one or more streams in a file. docs/recording.md gives the format.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "lib/base/fd.h"
#include "lib/stream/consumer.h"
#include "lib/stream/decoded_batch.h"

namespace tracerd::inline stream {

inline constexpr uint32_t kRecordingVersion = 2;

struct RecordingShape {
  uint16_t streams = 1;
  bool many_hosts = false;
};

class RecordingWriter {
 public:
  // kThorough is for a slow stream that is kept for long.
  enum class Compression { kQuick, kThorough };
  // Does not own `fd`.
  static StatusOr<std::unique_ptr<RecordingWriter>> Create(
      int fd, RecordingShape shape = {}, Compression compression = Compression::kQuick);
  ~RecordingWriter();

  // A serialised StreamMessage. It is in the file, and readable, when this returns.
  Status Add(uint32_t stream, std::string_view message);
  // Adds the index.
  Status Finish();

 private:
  struct State;
  explicit RecordingWriter(std::unique_ptr<State> state);
  std::unique_ptr<State> state_;
};

class RecordingReader {
 public:
  static StatusOr<std::unique_ptr<RecordingReader>> Open(const std::string& path);
  ~RecordingReader();

  // Before the first Next: if the file has an index, leaves out batches that are not needed to show
  // each stream's window, in its own clock. Without windows it leaves out every batch.
  void Narrow(std::span<const TimeWindow> windows);

  struct Record {
    uint32_t stream;
    // A serialised StreamMessage, valid until the next call.
    std::string_view message;
  };
  // Returns nullopt at the end of the file, or where the file is cut or damaged.
  StatusOr<std::optional<Record>> Next();

  RecordingShape shape() const;
  // After Next has returned nullopt: why the file ended early, or "" if it was whole.
  const std::string& warning() const;

 private:
  struct State;
  explicit RecordingReader(std::unique_ptr<State> state);
  std::unique_ptr<State> state_;
};

// The error for a file that gives no record at all.
Status EndsBeforeHeader(const std::string& path);

enum class Batches { kNeeded, kNotNeeded };
// Feeds a whole recording to `consumer` and finishes it. Returns the reader's warning.
StatusOr<std::string> ReplayRecording(const std::string& path, Consumer& consumer,
                                      Batches batches = Batches::kNeeded);

}  // namespace tracerd::inline stream
