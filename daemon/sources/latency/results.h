// Sums up calls over each interval, and passes the sums and single calls to an output.
#pragma once

#include "daemon/kernel/probes/plan.h"
#include "daemon/sources/latency/call_output.h"
#include "daemon/sources/latency/request.h"

namespace tracerd::sources::latency {

class CallResults {
 public:
  // Keeps references to its arguments, and does not use `output` yet.
  CallResults(const CallRequest& request, const CallPlan& plan, CallOutput& output)
      : request_(request), plan_(plan), output_(output) {}

  static CallGroup CommGroup(std::string_view comm);
  // The same in every process that maps the caller's file. Valid until the next AdvanceTo.
  CallGroup CallerGroup(const CallerSite& caller);

  void Start(uint64_t now_ns);
  // The end of the present interval, or kNever.
  uint64_t next_ns() const { return next_ns_; }
  // Writes the totals if their interval ended by this time. Call it before adding a later call.
  void AdvanceTo(uint64_t time_ns) {
    if (time_ns >= next_ns_ || std::max(cells_.size(), user_callers_.size()) >= kMaxCells)
        [[unlikely]]
      EndInterval(time_ns);
  }
  void Finish(uint64_t time_ns) { WriteTotals(time_ns); }
  // Writes and flushes the totals so far, without waiting for the end of their interval.
  void SendTotals() {
    WriteTotals(reached_ns_);
    output_.FlushAndWait(reached_ns_);
  }
  void Clear() { cells_.clear(); }
  void Flush(uint64_t watermark_ns);

  // All of `durations` must fall in one histogram bucket. When only counting calls, just their
  // count is used.
  void Add(uint32_t function, const CallGroup& group, const Tally& durations);
  void AddUnfinished(uint32_t function, const CallGroup& group, uint64_t count);
  void AddCall(FinishedCall call);
  // The function's probes were removed before the end.
  void MarkPartial(uint32_t function);
  // As AddLoss, for calls in a process that lacked its breakpoints.
  void AddMissedHits(uint64_t time_ns);
  // Calls or records that went unseen. Counts are lower bounds from here on.
  void AddLoss(std::optional<uint64_t> count, uint64_t time_ns,
               std::optional<uint32_t> cpu = std::nullopt);

 private:
  // With more cells or callers the totals are written early, which bounds their memory.
  static constexpr size_t kMaxCells = 1 << 16;

  void EndInterval(uint64_t time_ns);
  void WriteTotals(uint64_t time_ns);

  const CallRequest& request_;
  const CallPlan& plan_;
  CallOutput& output_;
  absl::flat_hash_map<CallTotals::Key, Tally> cells_;
  absl::flat_hash_map<CallGroup, CallerSite> user_callers_;
  uint64_t next_ns_ = kNever;
  // A row older than this counts as late.
  uint64_t reached_ns_ = 0;
  bool lower_bound_ = false;
  absl::flat_hash_set<uint32_t> partial_functions_;
};

}  // namespace tracerd::sources::latency
