// What a latency or calls source has found, on its way to becoming rows.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <memory>
#include <optional>
#include <string_view>
#include <tuple>
#include <vector>

#include "daemon/kernel/probes/pairing.h"
#include "daemon/tasks/address_space.h"
#include "lib/analysis/histogram.h"
#include "lib/perf/perf_sample.h"

namespace tracerd::sources::latency {

// Where a call came from.
struct CallerSite {
  // Null in the kernel.
  std::shared_ptr<const AddressSpace> space;
  // 0 if it is not known.
  uint64_t return_address = 0;
};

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
  CallerSite caller;
  uint32_t stack = 0;
  // The record of the return, if there is one.
  const PerfSample* sample = nullptr;
  // It is older than a row that has been written.
  bool late = false;
};

// The sums of one interval.
struct CallTotals {
  // The function, the group and the bucket.
  using Key = std::tuple<uint32_t, CallGroup, uint32_t>;
  using Cell = std::pair<Key, Tally>;

  uint64_t time_ns = 0;
  std::vector<Cell> cells;
  // For the groups that stand for callers in user code. In the kernel a group is {0, address}.
  absl::flat_hash_map<CallGroup, CallerSite> user_callers;
  bool is_lower_bound = false;
  // Those whose probes were removed before the end.
  absl::flat_hash_set<uint32_t> partial_functions;
};

class CallOutput {
 public:
  virtual ~CallOutput() = default;

  virtual void WriteCall(const FinishedCall& call) = 0;
  virtual void WriteTotals(CallTotals totals) = 0;
  virtual void WriteLoss(std::string_view stage, std::optional<uint64_t> count, uint64_t time_ns,
                         std::optional<uint32_t> cpu) = 0;
  virtual void WriteNote(std::string_view code, std::string_view text) = 0;
  // Publishes what has been written, at once or soon.
  virtual void Flush(uint64_t watermark_ns) = 0;
  // Returns only when it is published.
  virtual void FlushAndWait(uint64_t watermark_ns) { Flush(watermark_ns); }
};

}  // namespace tracerd::sources::latency
