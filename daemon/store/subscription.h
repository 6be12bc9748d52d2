// One reader's place in a history. It yields a whole stream: header, batches and gaps, summary.
#pragma once

#include "daemon/store/history.h"
#include "lib/base/clock.h"
#include "lib/base/status.h"

namespace tracerd::inline store {

class Subscription {
 public:
  Subscription(std::shared_ptr<History> history, const SubscribeOptions& options);
  ~Subscription();

  // Waits for the next message. Null after the summary, or after Cancel. An error is why the
  // session could not start.
  StatusOr<SharedMessage> Next();
  // Safe from any thread.
  void Cancel();

 private:
  // Queues what is to be had now, if anything.
  void Advance() ABSL_EXCLUSIVE_LOCKS_REQUIRED(history_->mutex_);
  void QueueEntry(uint64_t sequence, const History::Entry& entry)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(history_->mutex_);
  void QueueGapBefore(uint64_t rows_through) ABSL_EXCLUSIVE_LOCKS_REQUIRED(history_->mutex_);
  void QueueSummary(v1::Summary summary, const HistoryTotals& totals)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(history_->mutex_);
  void Queue(const v1::StreamMessage& message);
  void QueueGap(std::string_view stage, uint64_t rows, uint64_t time_ns);

  struct Queued {
    SharedMessage message;
    // For a batch from before this subscriber's start, whose definitions later ones rely on.
    bool definitions_only = false;
  };

  const std::shared_ptr<History> history_;
  std::list<uint64_t>::iterator position_;
  bool cancelled_ ABSL_GUARDED_BY(history_->mutex_) = false;
  bool sent_header_ = false;
  bool sent_summary_ = false;
  std::deque<Queued> queue_;
  // For each source, the segment whose definitions this subscriber has.
  std::vector<uint64_t> segments_;

  uint64_t start_ns_ = 0;
  // For `until_now`.
  uint64_t last_sequence_ = UINT64_MAX;
  uint64_t end_ns_ = 0;
  HistoryTotals totals_at_end_;

  uint64_t rows_through_ = 0;
  // What had left the history before a new subscriber came is not its loss.
  uint64_t rows_before_start_ = 0;
  LossByStage losses_before_start_;
  // Of those rows, the ones that the history was asked to keep. They are its loss after all.
  uint64_t shortfall_ = 0;
  uint64_t delivered_ = 0;
  uint64_t missed_ = 0;
};

}  // namespace tracerd::inline store
