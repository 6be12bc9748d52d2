// Writes a stream whose rows are copied from other streams: a file, a roll-up or an answer.
#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <string>

#include "daemon/history/code_copier.h"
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
  // For the first source.
  CodeCopier& code_copier() { return *code_copier_; }
  // Flushes, and ends the life of all ids.
  void StartSegments();
  void WriteSummary(uint64_t end_ns);

  const Status& status() const { return status_; }
  uint64_t bytes() const { return bytes_; }
  uint64_t rows() const { return summary_.delivered(); }

 private:
  void Write(std::string message);
  void Publish(const v1::Batch& batch, uint64_t rows);

  const Sink sink_;
  std::deque<RowCopier> copiers_;
  std::optional<CodeCopier> code_copier_;
  Status status_;
  uint64_t bytes_ = 0;
  v1::Summary summary_;
};

}  // namespace tracerd::inline history
