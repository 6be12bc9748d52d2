// Sums up calls over each interval, and writes the rows of a latency or calls source.
#pragma once

#include <absl/container/flat_hash_set.h>

#include <functional>

#include "daemon/kernel/probes/pairing.h"
#include "daemon/kernel/probes/plan.h"
#include "daemon/sources/latency/request.h"
#include "lib/analysis/histogram.h"

namespace tracerd::sources::latency {

struct FinishedCall {
  uint32_t function = 0;
  // The time of the return.
  uint64_t time_ns = 0;
  uint64_t duration_ns = 0;
  // Nothing if the function's result was not seen.
  std::optional<uint64_t> value;
  uint32_t cpu = 0;
  uint32_t pid = 0;
  uint32_t tid = 0;
  std::string_view comm;
  CallGroup caller{};
  uint32_t stack = 0;
};

// Turns code into frames. A place is {0, address} in the kernel, and {0, 0} if it is not known.
class CallNamer {
 public:
  virtual ~CallNamer() = default;
  virtual uint32_t FunctionFrame(const PlannedFunction& function) = 0;
  virtual uint32_t CallerFrame(const CallGroup& place) = 0;
  // The number of places held in memory.
  virtual size_t places() const { return 0; }
  // No place that was given out so far will be asked for again.
  virtual void ForgetPlaces() {}
};

class CallResults {
 public:
  // All arguments but `context` must outlive this object.
  CallResults(const SourceContext& context, const CallRequest& request, const CallPlan& plan,
              CallNamer& namer);

  static CallGroup CommGroup(std::string_view comm);

  void Start(uint64_t now_ns);
  // The end of the present interval, or kNever.
  uint64_t next_ns() const { return next_ns_; }
  // Writes the totals if their interval ended by this time. Call it before adding a later call.
  void AdvanceTo(uint64_t time_ns) {
    if (time_ns >= next_ns_ || std::max(cells_.size(), namer_.places()) >= kMaxCells) [[unlikely]]
      EndInterval(time_ns);
  }
  void Finish(uint64_t time_ns) { WriteTotals(time_ns); }
  // Writes and flushes the totals so far, without waiting for the end of their interval.
  void SendTotals() {
    WriteTotals(reached_ns_);
    Flush(reached_ns_);
  }
  void Clear() { cells_.clear(); }
  void Flush(uint64_t watermark_ns);

  // All of `durations` must fall in one histogram bucket. When only counting calls, just their
  // count is used.
  void Add(uint32_t function, const CallGroup& group, const Tally& durations);
  void AddUnfinished(uint32_t function, const CallGroup& group, uint64_t count);
  void AddCall(const FinishedCall& call);
  // The function's probes were removed before the end.
  void MarkPartial(uint32_t function);
  // As AddLoss, for calls in a process that lacked its breakpoints.
  void AddMissedHits(uint64_t time_ns);
  // Calls or records that went unseen. Counts are lower bounds from here on.
  void AddLoss(std::optional<uint64_t> count, uint64_t time_ns,
               std::optional<uint32_t> cpu = std::nullopt);

 private:
  // With more cells or places the totals are written early, which bounds their memory.
  static constexpr size_t kMaxCells = 1 << 16;
  // The function, the group and the bucket.
  using CellKey = std::tuple<uint32_t, CallGroup, uint32_t>;

  void EndInterval(uint64_t time_ns);
  void WriteTotals(uint64_t time_ns);
  void WriteHistogramRow(uint64_t time_ns, const CellKey& key, const Tally& tally);
  void WriteCountRow(uint64_t time_ns, const CellKey& key, uint64_t count);
  BatchBuilder::TableId TotalsTable(uint32_t function) const;
  uint64_t GroupValue(const CallGroup& group);

  BatchBuilder& builder_;
  const CallRequest& request_;
  const CallPlan& plan_;
  CallNamer& namer_;
  BatchBuilder::TableId totals_table_ = 0;
  BatchBuilder::TableId lower_bounds_table_ = 0;
  BatchBuilder::TableId partial_table_ = 0;
  BatchBuilder::TableId calls_table_ = 0;
  BatchBuilder::TableId valueless_calls_table_ = 0;
  absl::flat_hash_map<CellKey, Tally> cells_;
  uint64_t next_ns_ = kNever;
  // A row older than this counts as late.
  uint64_t reached_ns_ = 0;
  bool lower_bound_ = false;
  absl::flat_hash_set<uint32_t> partial_functions_;
};

}  // namespace tracerd::sources::latency
