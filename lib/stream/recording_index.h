// A recording's index: made as the file is written, and used to read only a window of time.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "lib/stream/decoded_batch.h"
#include "tracerd/v1/stream.pb.h"

namespace tracerd::inline stream {

class IndexBuilder {
 public:
  void StartPart(uint64_t offset);
  // For each record in turn, once a part has been started.
  void Add(uint32_t stream, std::string_view message);
  const v1::RecordingIndex& index() const { return index_; }

 private:
  struct Lane {
    v1::RecordingIndex::Segment* segment = nullptr;
    bool has_late_names = false;
  };

  v1::RecordingIndex index_;
  uint64_t records_ = 0;
  // By stream and source.
  std::map<std::pair<uint32_t, uint32_t>, Lane> lanes_;
};

// Which parts and records are needed to show each stream's window.
class ReadingPlan {
 public:
  // A stream that has no entry in `windows` needs no rows.
  ReadingPlan(v1::RecordingIndex index, std::span<const TimeWindow> windows);

  // The first part that is needed, from `part` on.
  std::optional<size_t> NextPart(size_t part) const;
  const v1::RecordingIndex::Part& part(size_t part) const {
    return index_.parts(static_cast<int>(part));
  }
  // The number of the first record after it.
  uint64_t EndOf(size_t part) const;
  bool Needs(size_t part, uint64_t record, uint32_t stream, std::string_view message) const;

 private:
  v1::RecordingIndex index_;
  std::vector<bool> is_needed_;
  // By stream and source, and then by a segment's first record: its last part that is needed.
  std::map<std::pair<uint32_t, uint32_t>, std::map<uint64_t, std::optional<size_t>>> last_parts_;
};

}  // namespace tracerd::inline stream
