// A session's sources, armed on one target. All of them start, or none is left.
#pragma once

#include <deque>
#include <memory>
#include <optional>

#include "daemon/labels/label_book.h"
#include "daemon/source/source.h"
#include "daemon/tasks/target_watch.h"

namespace tracerd::inline session {

// Counters without an interval: however often they are read, the result is the sum of all readings.
inline bool CountsOneTotal(const v1::SourceSpec& spec) {
  return spec.has_counters() && spec.counters().interval_ns() == 0 && !spec.trigger();
}

class SourceSet {
 public:
  struct Request {
    const Caller& caller;
    const v1::SessionSpec& spec;
    Quotas& quotas;
    BatchBuilder::Publish publish;
    SegmentLimits segment_limits;
    bool paused;
    // If set, the rows of processes that it does not match are left out.
    const Selector* selector = nullptr;
  };
  static StatusOr<std::unique_ptr<SourceSet>> Start(const Request& request, Target target);
  ~SourceSet();

  const LabelBook& labels() const { return labels_; }
  void CopyGrants(v1::Header& header) const;
  Status SetPaused(bool paused);
  // Tells readers of events, who would otherwise measure a wait or a call across the pause.
  void MarkPause(bool paused);
  void Clear();
  // Has the sources send what they have gathered, which otherwise waits for the end of an interval
  // or of the session. The second is only for those that have no interval.
  void SendGathered();
  void SendRunningCounts();

  // Waits for work, for `deadline_ns`, or for `interrupt` to be readable.
  void Wait(int interrupt, uint64_t deadline_ns);
  // Drains the sources that are due, or all. Gives an ending if they or the target have ended.
  std::optional<Ending> Drain(bool all = false);
  void Stop(v1::Summary& summary);

 private:
  struct Member {
    Member(uint32_t index, const Request& request)
        : builder(index, request.publish, request.segment_limits) {}

    BatchBuilder builder;
    v1::Grant grant;
    std::optional<SourceContext> context;
    std::unique_ptr<Source> source;
    uint64_t deadline_ns = 0;
  };

  SourceSet(const Request& request, Target target)
      : target_(std::move(target)), labels_(request.caller, target_, request.selector) {}
  void StartLabels(const Request& request);
  Status Add(const Request& request, const v1::SourceSpec& spec);
  std::optional<Ending> CheckAndDrain(bool all);

  Target target_;
  LabelBook labels_;
  std::unique_ptr<TargetWatch> watch_;
  bool watch_ready_ = true;
  // Kept, since the watch or a source may report it only once, and to a drain for a snapshot.
  std::optional<Ending> ending_;
  std::deque<Member> members_;
};

}  // namespace tracerd::inline session
