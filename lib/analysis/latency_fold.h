// The fold over rows of type "histogram", for reports and for /metrics.
//
// A row holds the calls of one interval that fell in one bucket of lib/analysis/histogram.h:
//   time_ns      the end of the interval
//   function     STRING
//   comm, pid or caller   only the one that the spec keeps apart `by`; caller is a FRAME
//   count, sum_ns, min_ns, max_ns
//   unfinished   calls that never returned
// A row with count 0 only carries `unfinished`, or says that the function is being timed.
// The schema's property `lower_bound` is "1" if calls were missed.
#pragma once

#include <map>
#include <string>

#include "lib/analysis/fold_limits.h"
#include "lib/analysis/histogram.h"
#include "lib/stream/consumer.h"

namespace tracerd::inline analysis {

inline constexpr std::string_view kHistogramRows = "histogram";
// The same for disks, whose `function` is "disk read" or the like, kept apart by `device`.
inline constexpr std::string_view kDiskHistogramRows = "disk_histogram";

// With the fields up to `unfinished`.
v1::Schema HistogramSchema(std::string_view type);

struct LatencyKey {
  std::string function;
  // Empty unless hosts are kept apart.
  std::string host;
  // "comm", "pid", "caller", "device" or "", and its value; a pid is in decimal.
  std::string by;
  std::string group;

  auto operator<=>(const LatencyKey&) const = default;
};

struct Latencies {
  Histogram durations_ns;
  uint64_t unfinished = 0;
  // Some calls were missed: the function's probes were detached, or hits were lost.
  bool partial = false;
};

class LatencyFold : public Consumer {
 public:
  struct Options {
    // Otherwise the same function on several hosts is one series.
    bool by_host = false;
    // Past this, or kSeriesLimit, new groups share kOtherName.
    size_t max_series = SIZE_MAX;
  };
  using Series = std::map<LatencyKey, Latencies>;

  LatencyFold() = default;
  explicit LatencyFold(Options options) : options_(options) {}

  void OnRows(const Rows& rows) override;
  void OnCleared(const StreamInfo& /*stream*/) override { Clear(); }

  void Clear() {
    series_.clear();
    room_.Clear();
  }
  const Series& series() const { return series_; }

 private:
  Latencies& Find(LatencyKey key);

  Options options_;
  Series series_;
  FoldRoom room_{kSeriesLimit};
};

}  // namespace tracerd::inline analysis
