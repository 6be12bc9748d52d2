// Reads one file or roll-up of a history, as far as it is whole. Each source in it has one segment,
// which lives as long as the reader.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "daemon/history/batch_decoder.h"
#include "daemon/history/stored_code.h"
#include "lib/stream/message_parser.h"
#include "lib/stream/recording.h"

namespace tracerd::inline history {

// In the grant of a file's first source. A reader refuses a higher one.
inline constexpr std::string_view kFormatProperty = "history_format";
inline constexpr uint64_t kHistoryFormat = 1;

// Rows are written as they arrive, so they may be this much older than their file or batch.
inline constexpr uint64_t kMaxLatenessNs = 10 * kSecond;
// While a sync waits for the slowest source, the others' rows get this far ahead of the file's end.
inline constexpr uint64_t kMaxEarlinessNs = 5 * kSecond;

class FileReader {
 public:
  // Null if not even the header can be read.
  static std::unique_ptr<FileReader> Open(StatusOr<std::unique_ptr<RecordingReader>> recording);

  const v1::Header& header() const { return decoder_->header(); }

  struct Request {
    TimeWindow window;
    std::function<bool(uint32_t source)> wants;
    BatchDecoder::TakeRows take_rows;
    // After its rows. May be null.
    std::function<void(const v1::Batch&)> take_batch;
    // Nothing is wanted from this source's first batch on.
    std::optional<uint32_t> stop_at_source;
    // If set, it takes the place of the segment for the host's samples' strings, frames and stacks.
    StoredCode* samples_code = nullptr;
  };
  // Returns the time up to which it has read, or kNever if it came to all that was wanted.
  uint64_t Read(const Request& request);

  // Whether the watermarks of that source's batches say how much time the file holds.
  bool MarksHeldTime(uint32_t source) const;

 private:
  std::unique_ptr<RecordingReader> recording_;
  MessageParser parser_;
  std::optional<BatchDecoder> decoder_;
};

}  // namespace tracerd::inline history
