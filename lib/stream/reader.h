// Decodes the messages of any number of streams, live or recorded, and merges them for a Consumer.
#pragma once

#include <memory>
#include <string>

#include "lib/base/clock.h"
#include "lib/stream/consumer.h"

namespace tracerd::inline stream {

class StreamReader {
 public:
  // `label_hosts`: the streams are from several hosts, so each gets a StreamInfo::host.
  explicit StreamReader(Consumer& consumer, size_t streams = 1, bool label_hosts = false);
  ~StreamReader();

  // Passes on only rows and losses in [since_ns, until_ns), in the clock of the first stream.
  void SetWindow(uint64_t since_ns, uint64_t until_ns);

  Status Add(size_t stream, const v1::StreamMessage& message);
  // The stream will have no summary: stop waiting for its rows.
  void Abandon(size_t stream);
  // Passes on what is held back, and finishes the consumer.
  Status Finish();

 private:
  class Merger;
  std::unique_ptr<Merger> merger_;
};

}  // namespace tracerd::inline stream
