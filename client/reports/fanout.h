// One consumer that stands for several, each called in the order in which it was added.
#pragma once

#include <vector>

#include "lib/analysis/fold_room.h"
#include "lib/stream/consumer.h"

namespace tracerd::inline reports {

class Fanout : public Consumer {
 public:
  // `ledger` is current during each call of `consumer`.
  void Add(Consumer& consumer, FoldLedger* ledger = nullptr) {
    all_.push_back({&consumer, ledger});
  }

  bool wants_order() const override {
    return std::any_of(all_.begin(), all_.end(),
                       [](const Member& one) { return one.consumer->wants_order(); });
  }
  void OnHeader(const StreamInfo& stream) override { Each(&Consumer::OnHeader, stream); }
  void OnRows(const Rows& rows) override { Each(&Consumer::OnRows, rows); }
  void OnLoss(const StreamInfo& stream, const v1::Loss& loss) override {
    Each(&Consumer::OnLoss, stream, loss);
  }
  void OnNote(const StreamInfo& stream, const v1::Note& note) override {
    Each(&Consumer::OnNote, stream, note);
  }
  void OnCleared(const StreamInfo& stream) override { Each(&Consumer::OnCleared, stream); }
  void OnWatermark(uint64_t time_ns) override { Each(&Consumer::OnWatermark, time_ns); }
  void OnArchived(const v1::ArchivedFile& file) override { Each(&Consumer::OnArchived, file); }
  void OnSummary(const StreamInfo& stream, const v1::Summary& summary) override {
    Each(&Consumer::OnSummary, stream, summary);
  }
  Status Finish() override {
    Status status;
    for (const Member& one : all_) {
      const FoldLedger::Scope scope(one.ledger);
      status.Update(one.consumer->Finish());
    }
    return status;
  }

 private:
  struct Member {
    Consumer* consumer;
    FoldLedger* ledger;
  };

  template <typename Method, typename... Args>
  void Each(Method method, const Args&... args) {
    for (const Member& one : all_) {
      const FoldLedger::Scope scope(one.ledger);
      (one.consumer->*method)(args...);
    }
  }

  std::vector<Member> all_;
};

}  // namespace tracerd::inline reports
