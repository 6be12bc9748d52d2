// A session's messages, each serialised once and shared by all who read them. A subscriber is only
// a cursor: a slow one is told exactly what it missed, and holds nobody up. Thread-safe.
#pragma once

#include <absl/status/status.h>
#include <absl/synchronization/mutex.h>

#include <deque>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "tracerd/v1/stream.pb.h"

namespace tracerd::inline store {

// A serialised StreamMessage.
using SharedMessage = std::shared_ptr<const std::string>;

// The stage of a loss of rows that a history was to keep, and had no room for.
inline constexpr std::string_view kHistoryStage = "history";

struct Retention {
  // Whole segments are dropped, oldest first, to stay under this. Open segments always stay.
  uint64_t max_bytes = 0;
  // What every subscriber has read stays this long, for those who come later.
  uint64_t keep_ns = 0;
  // If set, it takes the place of `max_bytes`. It is told how many bytes there are to keep.
  std::function<uint64_t(uint64_t)> fit;
  // Whether rows that were dropped for room, and are younger than `keep_ns`, are a loss to those
  // who come later.
  bool reports_shortfall = false;
  // The sources whose rows are parts of one total, which is wrong without any of them. Those never
  // grow too old, are the last to be dropped for room, and are then always a loss.
  std::set<uint32_t> totalled_sources;
};

struct SubscribeOptions {
  std::optional<v1::Cursor> after;
  bool from_now = false;
  bool until_now = false;
};

struct StageLoss {
  uint64_t count = 0;
  uint64_t unknown_sizes = 0;
};
using LossByStage = std::map<std::string, StageLoss>;

struct HistoryTotals {
  uint64_t rows = 0;
  // Of those, the rows from before the last Clear.
  uint64_t cleared_rows = 0;
  LossByStage losses;
  // Rows that subscribers fell too far behind to get, summed over them.
  uint64_t missed = 0;
  uint64_t bytes = 0;
  size_t subscribers = 0;
};

class Subscription;

class History : public std::enable_shared_from_this<History> {
 public:
  History(size_t sources, Retention retention)
      : retention_(std::move(retention)), segments_(sources) {}

  // Exactly one of these comes first; subscribers wait for it.
  void Begin(v1::Header header);
  void Fail(absl::Status error);

  void Append(const v1::Batch& batch, uint64_t rows);
  void Clear();
  // Each subscriber gets it with its own delivered and lost.
  void End(v1::Summary summary);
  // Waits for End, or for Fail, after which the summary is empty.
  v1::Summary AwaitEnd();

  std::unique_ptr<Subscription> Subscribe(const SubscribeOptions& options = {});
  HistoryTotals totals() const;

 private:
  friend class Subscription;

  struct Entry {
    SharedMessage message;
    uint32_t source;
    // The sequence number of its segment's first entry.
    uint64_t segment;
    uint64_t rows;
    uint64_t rows_through;
    LossByStage losses;
  };
  struct Segment {
    std::vector<uint64_t> sequences;
    uint64_t bytes = 0;
    uint64_t begin_ns = 0;
    uint64_t end_ns = 0;
  };

  // What one segment held, which was dropped before its time.
  struct Shortfall {
    uint64_t end_ns = 0;
    uint64_t rows = 0;
    LossByStage losses;
  };

  bool IsPartOfTotal(uint32_t source, const Segment& segment) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // The source whose oldest segment goes next. Nothing if only open segments are left.
  std::optional<uint32_t> NextToEvict() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void AddShortfall(const Segment& segment, Shortfall& shortfall) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Evict() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool Needed(const Segment& segment, uint64_t now_ns) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const Retention retention_;
  mutable absl::Mutex mutex_;
  absl::CondVar changed_;
  std::optional<v1::Header> header_ ABSL_GUARDED_BY(mutex_);
  absl::Status error_ ABSL_GUARDED_BY(mutex_);
  std::optional<v1::Summary> summary_ ABSL_GUARDED_BY(mutex_);
  std::map<uint64_t, Entry> entries_ ABSL_GUARDED_BY(mutex_);
  // For each source, oldest first; the last is open.
  std::vector<std::deque<Segment>> segments_ ABSL_GUARDED_BY(mutex_);
  std::deque<Shortfall> shortfalls_ ABSL_GUARDED_BY(mutex_);
  Shortfall shortfall_of_totals_ ABSL_GUARDED_BY(mutex_);
  uint64_t sequence_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t cleared_sequence_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t cleared_ns_ ABSL_GUARDED_BY(mutex_) = 0;
  HistoryTotals totals_ ABSL_GUARDED_BY(mutex_);
  // The last sequence number that each subscriber has read.
  std::list<uint64_t> positions_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tracerd::inline store
