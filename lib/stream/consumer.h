// The interface of an analysis or a report: it is given the rows of one or more streams as they
// arrive.
#pragma once

#include "lib/stream/segment.h"

namespace tracerd::inline stream {

class Consumer {
 public:
  virtual ~Consumer() = default;

  // True to get rows in time order across tables, sources and hosts, with each loss in its place.
  // Otherwise they come a whole table at a time, which is quicker.
  virtual bool wants_order() const { return false; }

  // Once for each stream, before its rows. The StreamInfo lives until after Finish.
  virtual void OnHeader(const StreamInfo& /*stream*/) {}
  // Rows of every source come here: skip those of a schema type that is not yours.
  virtual void OnRows(const Rows& rows) = 0;
  virtual void OnLoss(const StreamInfo& /*stream*/, const v1::Loss& /*loss*/) {}
  virtual void OnNote(const StreamInfo& /*stream*/, const v1::Note& /*note*/) {}
  // The session was cleared, so totals start again from zero.
  virtual void OnCleared(const StreamInfo& /*stream*/) {}
  // All rows before `time_ns`, in the first stream's clock, have been delivered.
  virtual void OnWatermark(uint64_t /*time_ns*/) {}
  virtual void OnArchived(const v1::ArchivedFile& /*file*/) {}
  // Not called for a stream that was cut short.
  virtual void OnSummary(const StreamInfo& /*stream*/, const v1::Summary& /*summary*/) {}
  // Called once all streams have ended, cleanly or not.
  virtual Status Finish() { return OkStatus(); }
};

}  // namespace tracerd::inline stream
