// Thread changes from a tracefs instance of their own, where they cannot add to a source's count of
// lost events.
#pragma once

#include <memory>

#include "daemon/kernel/tracefs/recorder.h"
#include "daemon/kernel/tracefs/thread_changes.h"

namespace tracerd::inline tracefs {

class RecordedThreadChanges final : public ThreadChanges, private RecordSink {
 public:
  static StatusOr<std::unique_ptr<RecordedThreadChanges>> Create(const SourceContext& context,
                                                                 bool follow_forks);

  Status Start() override { return recorder_->Start(); }
  void AddWakeups(std::vector<int>& fds) const override { recorder_->AddWakeups(fds); }
  Status Collect(uint64_t now_ns, std::deque<ThreadChange>& changes) override;

  const Instance& instance() const { return recorder_->instance(); }

 private:
  RecordedThreadChanges() = default;

  void OnRecords(uint32_t cpu, std::span<const RawRecord> records) override;
  void OnLoss(uint32_t cpu, uint64_t time_ns, uint64_t events) override;

  std::unique_ptr<Recorder> recorder_;
  EventFormat fork_;
  EventFormat rename_;
  EventFormat exit_;
  // That of the running Collect.
  std::deque<ThreadChange>* changes_ = nullptr;
};

}  // namespace tracerd::inline tracefs
