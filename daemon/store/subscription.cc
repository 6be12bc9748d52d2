#include "daemon/store/subscription.h"

#include "lib/stream/batch_builder.h"

namespace tracerd::inline store {
namespace {

SharedMessage Share(const v1::StreamMessage& message) {
  return std::make_shared<const std::string>(message.SerializeAsString());
}

SharedMessage DefinitionsOf(const std::string& bytes) {
  v1::StreamMessage whole;
  whole.ParseFromString(bytes);
  v1::StreamMessage part;
  part.mutable_batch()->set_source(whole.batch().source());
  part.mutable_batch()->set_starts_segment(whole.batch().starts_segment());
  if (whole.batch().has_definitions()) {
    part.mutable_batch()->mutable_definitions()->Swap(whole.mutable_batch()->mutable_definitions());
  } else if (!whole.batch().starts_segment()) {
    return nullptr;
  }
  return Share(part);
}

}  // namespace

Subscription::Subscription(std::shared_ptr<History> history, const SubscribeOptions& options)
    : history_(std::move(history)) {
  const absl::MutexLock lock(&history_->mutex_);
  uint64_t start = options.from_now ? history_->sequence_ : history_->cleared_sequence_;
  if (options.after) start = std::min(options.after->sequence(), history_->sequence_);
  position_ = history_->positions_.insert(history_->positions_.end(), start);
  segments_.resize(history_->segments_.size());

  rows_before_start_ = history_->totals_.rows;
  losses_before_start_ = history_->totals_.losses;
  const auto count_as_own = [this](const LossByStage& losses) {
    for (const auto& [stage, loss] : losses) {
      losses_before_start_[stage].count -= loss.count;
      losses_before_start_[stage].unknown_sizes -= loss.unknown_sizes;
    }
  };
  for (auto entry = history_->entries_.upper_bound(start); entry != history_->entries_.end();
       ++entry) {
    rows_before_start_ -= entry->second.rows;
    count_as_own(entry->second.losses);
  }
  if (!options.from_now && !options.after) {
    for (const History::Shortfall& shortfall : history_->shortfalls_) {
      shortfall_ += shortfall.rows;
      count_as_own(shortfall.losses);
    }
    shortfall_ += history_->shortfall_of_totals_.rows;
    count_as_own(history_->shortfall_of_totals_.losses);
  }
  if (options.after) {
    rows_through_ = std::min(options.after->rows(), history_->totals_.rows);
    rows_before_start_ = 0;
  }

  start_ns_ = kNever;
  for (const auto& segments : history_->segments_) {
    start_ns_ = std::min(start_ns_, segments.empty() ? 0 : segments.front().begin_ns);
  }
  start_ns_ = options.from_now ? NowNs() : std::max(start_ns_, history_->cleared_ns_);
  if (options.until_now && !history_->summary_) {
    last_sequence_ = history_->sequence_;
    end_ns_ = NowNs();
    totals_at_end_ = history_->totals_;
  }
}

Subscription::~Subscription() {
  const absl::MutexLock lock(&history_->mutex_);
  history_->positions_.erase(position_);
}

void Subscription::Cancel() {
  const absl::MutexLock lock(&history_->mutex_);
  cancelled_ = true;
  history_->changed_.SignalAll();
}

StatusOr<SharedMessage> Subscription::Next() {
  while (true) {
    while (!queue_.empty()) {
      Queued next = std::move(queue_.front());
      queue_.pop_front();
      if (next.definitions_only) next.message = DefinitionsOf(*next.message);
      if (next.message) return next.message;
    }
    const absl::MutexLock lock(&history_->mutex_);
    if (cancelled_ || sent_summary_) return nullptr;
    RETURN_IF_ERROR(history_->error_);
    Advance();
    if (queue_.empty()) history_->changed_.Wait(&history_->mutex_);
  }
}

void Subscription::Queue(const v1::StreamMessage& message) { queue_.push_back({Share(message)}); }

void Subscription::Advance() {
  if (!history_->header_) return;
  v1::StreamMessage message;
  if (!std::exchange(sent_header_, true)) {
    *message.mutable_header() = *history_->header_;
    message.mutable_header()->set_start_ns(std::max(start_ns_, message.header().start_ns()));
    Queue(message);
    if (shortfall_ != 0) QueueGap(kHistoryStage, shortfall_, message.header().start_ns());
    return;
  }
  const auto next = history_->entries_.upper_bound(*position_);
  const bool has_next = next != history_->entries_.end() && next->first <= last_sequence_;
  const uint64_t cleared = history_->cleared_sequence_;
  if (*position_ < cleared && cleared <= last_sequence_ && (!has_next || cleared < next->first)) {
    *position_ = cleared;
    message.mutable_cleared()->set_time_ns(history_->cleared_ns_);
    Queue(message);
  } else if (has_next) {
    QueueEntry(next->first, next->second);
  } else if (end_ns_ != 0) {
    message.mutable_summary()->set_reason("snapshot");
    message.mutable_summary()->set_end_ns(end_ns_);
    QueueSummary(message.summary(), totals_at_end_);
  } else if (history_->summary_) {
    QueueSummary(*history_->summary_, history_->totals_);
  }
}

void Subscription::QueueEntry(uint64_t sequence, const History::Entry& entry) {
  QueueGapBefore(entry.rows_through - entry.rows);
  if (std::exchange(segments_[entry.source], entry.segment) != entry.segment) {
    for (auto earlier = history_->entries_.find(entry.segment); earlier->first < sequence;
         ++earlier) {
      if (earlier->second.segment == entry.segment) {
        queue_.push_back({earlier->second.message, /*definitions_only=*/true});
      }
    }
  }
  queue_.push_back({entry.message});
  *position_ = sequence;
  rows_through_ = entry.rows_through;
  delivered_ += entry.rows;
}

void Subscription::QueueGapBefore(uint64_t rows_through) {
  uint64_t skipped = rows_through - std::min(rows_through, rows_through_);
  const uint64_t excused = std::min(skipped, rows_before_start_);
  rows_before_start_ -= excused;
  skipped -= excused;
  if (skipped == 0) return;
  missed_ += skipped;
  history_->totals_.missed += skipped;
  QueueGap(kSubscriberStage, skipped, NowNs());
}

void Subscription::QueueGap(std::string_view stage, uint64_t rows, uint64_t time_ns) {
  v1::StreamMessage message;
  message.mutable_gap()->set_stage(std::string(stage));
  message.mutable_gap()->set_count(rows);
  message.mutable_gap()->set_time_ns(time_ns);
  Queue(message);
}

void Subscription::QueueSummary(v1::Summary summary, const HistoryTotals& totals) {
  QueueGapBefore(totals.rows);
  LossByStage losses = totals.losses;
  losses[std::string(kSubscriberStage)].count += missed_;
  losses[std::string(kHistoryStage)].count += shortfall_;
  for (const auto& [stage, loss] : losses) {
    const StageLoss& before = losses_before_start_[stage];
    if (loss.count > before.count) {
      summary.add_losses()->set_stage(stage);
      summary.mutable_losses()->rbegin()->set_count(loss.count - before.count);
      summary.set_lost(summary.lost() + loss.count - before.count);
    }
    if (loss.unknown_sizes > before.unknown_sizes) summary.add_losses()->set_stage(stage);
  }
  summary.set_delivered(delivered_);
  v1::StreamMessage message;
  *message.mutable_summary() = std::move(summary);
  Queue(message);
  sent_summary_ = true;
}

}  // namespace tracerd::inline store
