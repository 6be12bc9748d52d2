// Adds a note for each child whose counters the kernel detaches at a set-uid exec, since the counts
// alone do not show it.
#pragma once

#include "daemon/kernel/perf/perf_reader.h"

namespace tracerd::sources::counters {

class ChildWatch final : private PerfSink {
 public:
  // Null where the kernel detaches nothing, or where watching would cost too much or is refused.
  static std::unique_ptr<ChildWatch> Create(const SourceContext& context);

  // As for a Source.
  void AddWakeups(std::vector<int>& fds) const { reader_->AddWakeups(fds); }
  uint64_t Drain(uint64_t now_ns) { return reader_->Drain(now_ns, *this); }
  void Stop();

 private:
  explicit ChildWatch(BatchBuilder& builder) : PerfSink(builder) {}
  void OnSample(const PerfSample& /*sample*/) override {}
  void OnNote(std::string_view code, std::string_view text) override;

  // A separate grant, so that the reader's buffers are not reported as the counters'.
  v1::Grant grant_;
  std::unique_ptr<PerfReader> reader_;
};

}  // namespace tracerd::sources::counters
