// One consumer that stands for several, each called in the order in which it was added.
#pragma once

#include <vector>

#include "lib/stream/consumer.h"

namespace tracerd::inline reports {

class Fanout : public Consumer {
 public:
  void Add(Consumer& consumer) { all_.push_back(&consumer); }

  bool wants_order() const override {
    return std::any_of(all_.begin(), all_.end(),
                       [](const Consumer* one) { return one->wants_order(); });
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
    for (Consumer* one : all_) status.Update(one->Finish());
    return status;
  }

 private:
  template <typename Method, typename... Args>
  void Each(Method method, const Args&... args) {
    for (Consumer* one : all_) (one->*method)(args...);
  }

  std::vector<Consumer*> all_;
};

}  // namespace tracerd::inline reports
