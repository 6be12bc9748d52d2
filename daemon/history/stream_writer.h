// Writes a stream whose rows are copied from other streams: a file, a roll-up or an answer.
#pragma once

#include <deque>
#include <functional>
#include <string>

#include "lib/stream/row_copier.h"

namespace tracerd::inline history {

class StreamWriter {
 public:
  // Takes a serialised StreamMessage. After an error it is not called again.
  using Sink = std::function<Status(std::string)>;

  // Writes the header.
  StreamWriter(const v1::Header& header, const CopyOptions& options, Sink sink);
  StreamWriter(const StreamWriter&) = delete;
  StreamWriter& operator=(const StreamWriter&) = delete;

  RowCopier& copier(uint32_t source) { return copiers_[source]; }
  BatchBuilder& builder(uint32_t source) { return copiers_[source].builder(); }
  void WriteSummary(uint64_t end_ns);

  const Status& status() const { return status_; }
  uint64_t bytes() const { return bytes_; }
  uint64_t rows() const { return summary_.delivered(); }

 private:
  void Write(std::string message);
  void Publish(const v1::Batch& batch, uint64_t rows);

  const Sink sink_;
  std::deque<RowCopier> copiers_;
  Status status_;
  uint64_t bytes_ = 0;
  v1::Summary summary_;
};

}  // namespace tracerd::inline history
