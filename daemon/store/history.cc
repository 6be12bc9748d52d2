#include "daemon/store/history.h"

#include <google/protobuf/io/coded_stream.h>

#include "daemon/store/subscription.h"
#include "lib/base/clock.h"

namespace tracerd::inline store {
namespace {

constexpr size_t kEntryOverheadBytes = 192;
constexpr size_t kRoomForCursor = 32;

// A StreamMessage that holds `batch`, without copying the batch into one first.
std::string Wrap(const v1::Batch& batch) {
  using google::protobuf::io::CodedOutputStream;
  constexpr uint8_t kLengthDelimited = 2;
  const size_t size = batch.ByteSizeLong();
  std::string bytes(1 + CodedOutputStream::VarintSize64(size) + size + kRoomForCursor, '\0');
  auto* at = reinterpret_cast<uint8_t*>(bytes.data());
  *at++ = v1::StreamMessage::kBatchFieldNumber << 3 | kLengthDelimited;
  batch.SerializeWithCachedSizesToArray(CodedOutputStream::WriteVarint64ToArray(size, at));
  bytes.resize(bytes.size() - kRoomForCursor);
  return bytes;
}

}  // namespace

void History::Begin(v1::Header header) {
  const absl::MutexLock lock(&mutex_);
  header_ = std::move(header);
  changed_.SignalAll();
}

void History::Fail(absl::Status error) {
  const absl::MutexLock lock(&mutex_);
  error_ = std::move(error);
  changed_.SignalAll();
}

void History::Append(const v1::Batch& batch, uint64_t rows) {
  std::string bytes = Wrap(batch);
  const uint64_t now_ns = NowNs();
  const absl::MutexLock lock(&mutex_);
  if (summary_) return;

  // Fields may come in any order, so the cursor is added last, once it is known.
  v1::StreamMessage cursor;
  cursor.mutable_cursor()->set_sequence(++sequence_);
  cursor.mutable_cursor()->set_rows(totals_.rows += rows);
  cursor.AppendToString(&bytes);

  std::deque<Segment>& segments = segments_[batch.source()];
  if (batch.starts_segment()) {
    segments.push_back({.begin_ns = segments.empty() ? 0 : segments.back().end_ns});
  }
  Segment& segment = segments.back();
  segment.sequences.push_back(sequence_);
  segment.end_ns = std::min(now_ns, batch.watermark_ns());
  segment.bytes += bytes.size() + kEntryOverheadBytes;
  totals_.bytes += bytes.size() + kEntryOverheadBytes;

  Entry& entry = entries_[sequence_];
  entry = {std::make_shared<const std::string>(std::move(bytes)), batch.source(),
           segment.sequences.front(), rows, totals_.rows};
  for (const v1::Loss& loss : batch.losses()) {
    for (StageLoss* stage : {&entry.losses[loss.stage()], &totals_.losses[loss.stage()]}) {
      stage->count += loss.count();
      stage->unknown_sizes += !loss.has_count();
    }
  }
  Evict();
  changed_.SignalAll();
}

void History::Clear() {
  const absl::MutexLock lock(&mutex_);
  cleared_sequence_ = ++sequence_;
  cleared_ns_ = NowNs();
  totals_.cleared_rows = totals_.rows;
  shortfalls_.clear();
  shortfall_of_totals_ = {};
  Evict();
  changed_.SignalAll();
}

void History::End(v1::Summary summary) {
  const absl::MutexLock lock(&mutex_);
  summary_ = std::move(summary);
  changed_.SignalAll();
}

v1::Summary History::AwaitEnd() {
  const absl::MutexLock lock(&mutex_);
  while (!summary_ && error_.ok()) changed_.Wait(&mutex_);
  return summary_.value_or(v1::Summary());
}

bool History::IsPartOfTotal(uint32_t source, const Segment& segment) const {
  return retention_.totalled_sources.contains(source) &&
         segment.sequences.back() > cleared_sequence_;
}

std::optional<uint32_t> History::NextToEvict() const {
  const auto rank = [this](uint32_t source) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    const Segment& oldest = segments_[source].front();
    return std::pair(IsPartOfTotal(source, oldest), oldest.sequences.back());
  };
  std::optional<uint32_t> next;
  for (uint32_t source = 0; source < segments_.size(); ++source) {
    if (segments_[source].size() > 1 && (!next || rank(source) < rank(*next))) next = source;
  }
  return next;
}

void History::AddShortfall(const Segment& segment, Shortfall& shortfall) const {
  shortfall.end_ns = segment.end_ns;
  for (const uint64_t sequence : segment.sequences) {
    if (sequence < cleared_sequence_) continue;
    const Entry& entry = entries_.at(sequence);
    shortfall.rows += entry.rows;
    for (const auto& [stage, loss] : entry.losses) {
      shortfall.losses[stage].count += loss.count;
      shortfall.losses[stage].unknown_sizes += loss.unknown_sizes;
    }
  }
}

bool History::Needed(const Segment& segment, uint64_t now_ns) const {
  const uint64_t last = segment.sequences.back();
  if (last > cleared_sequence_ && now_ns - segment.end_ns < retention_.keep_ns) return true;
  return std::any_of(positions_.begin(), positions_.end(),
                     [last](uint64_t position) { return position < last; });
}

void History::Evict() {
  const uint64_t now_ns = NowNs();
  const auto is_young = [&](uint64_t end_ns) { return now_ns - end_ns < retention_.keep_ns; };
  while (!shortfalls_.empty() && !is_young(shortfalls_.front().end_ns)) shortfalls_.pop_front();
  const uint64_t max_bytes = retention_.fit ? retention_.fit(totals_.bytes) : retention_.max_bytes;
  while (const std::optional<uint32_t> source = NextToEvict()) {
    const Segment& oldest = segments_[*source].front();
    const bool is_part_of_total = IsPartOfTotal(*source, oldest);
    if (totals_.bytes <= max_bytes && (is_part_of_total || Needed(oldest, now_ns))) return;
    if (is_part_of_total) {
      AddShortfall(oldest, shortfall_of_totals_);
    } else if (retention_.reports_shortfall && is_young(oldest.end_ns)) {
      // Without a time to keep them for, none is ever forgotten, so one sum does.
      if (shortfalls_.empty() || retention_.keep_ns != kNever) shortfalls_.emplace_back();
      AddShortfall(oldest, shortfalls_.back());
    }
    for (const uint64_t sequence : oldest.sequences) entries_.erase(sequence);
    totals_.bytes -= oldest.bytes;
    segments_[*source].pop_front();
  }
}

std::unique_ptr<Subscription> History::Subscribe(const SubscribeOptions& options) {
  return std::make_unique<Subscription>(shared_from_this(), options);
}

HistoryTotals History::totals() const {
  const absl::MutexLock lock(&mutex_);
  HistoryTotals totals = totals_;
  totals.subscribers = positions_.size();
  return totals;
}

}  // namespace tracerd::inline store
