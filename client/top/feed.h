// A live session, read on a thread of its own. It keeps the latest messages, to be saved.
#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "client/connection/connection.h"
#include "lib/stream/message_parser.h"
#include "lib/stream/reader.h"

namespace tracerd::inline top {

// Call it on one thread. The session ends with it.
class Feed {
 public:
  // `spec` has one source. The eventfd `wakeup` is added to whenever Deliver has work.
  Feed(Connection& connection, const v1::SessionSpec& spec, Consumer& consumer, int wakeup);
  ~Feed();

  // Passes what has come to the consumer.
  void Deliver();

  // Null until the session has started.
  const v1::Header* header() const { return header_ ? &*header_ : nullptr; }
  // Set once the session has ended; the summary's reason is then known unless it failed.
  const std::optional<Status>& outcome() const { return outcome_; }
  const v1::Summary& summary() const { return summary_; }

  // Writes what is kept as a recording.
  Status Save(const std::string& path) const;

 private:
  struct Kept {
    std::string bytes;
    bool starts_segment = false;
    uint64_t rows = 0;
    uint64_t lost = 0;
    uint64_t watermark_ns = 0;
  };

  void Receive(int wakeup);
  void Keep(std::string bytes, const v1::StreamMessage& message);

  const std::unique_ptr<StreamCall> call_;
  StreamReader reader_;
  MessageParser parser_;
  std::optional<v1::Header> header_;
  v1::Summary summary_;
  std::optional<Status> outcome_;
  std::deque<Kept> kept_;
  size_t kept_bytes_ = 0;

  std::mutex mutex_;
  std::deque<std::string> arrived_;
  std::optional<Status> ending_;
  std::thread thread_;
};

}  // namespace tracerd::inline top
