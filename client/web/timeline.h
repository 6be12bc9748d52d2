// What each group of tasks used in each step of a range of time, and how much of it is on record.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "client/web/query.h"
#include "lib/base/units.h"

namespace tracerd::inline web {

// Each is summed over a step, and shown divided by the step's covered time.
enum class Metric {
  // CPU time, or whatever else was sampled: the upper chart.
  kSampled,
  kRunqueue,
  kThrottled,
  kCpuPressure,
  kMemoryPressure,
  kIoPressure,
  // Bytes times nanoseconds.
  kMemory,
  kRead,
  kWritten,
  kStarts,
  kExits,
};

struct MetricWords {
  std::string title;
  // Short enough for a column.
  std::string heading;
  // "share", "bytes", "bytes/s" or "count/s".
  std::string unit;
};

// Steps of equal length.
struct TimeGrid {
  // Round steps, a few hundred at most, that cover `range`. They stay put as the range moves.
  static TimeGrid Over(WallRange range, uint64_t least_step_ns);

  WallRange StepAt(size_t index) const {
    return {start_ns + index * step_ns, start_ns + (index + 1) * step_ns};
  }
  WallRange all() const { return {start_ns, start_ns + steps * step_ns}; }

  uint64_t start_ns = 0;
  uint64_t step_ns = 1;
  size_t steps = 0;
};

struct Timeline {
  static constexpr size_t kMaxMarks = 1000;

  // By metric and step.
  using Sums = absl::flat_hash_map<std::pair<Metric, uint32_t>, double>;
  struct Mark {
    uint64_t time_ns = 0;
    std::string text;
  };

  // Spreads `amount` evenly over `during`.
  void Add(Sums& sums, Metric metric, WallRange during, double amount) const;
  // The same for one of `groups`. Past `max_group_bytes`, the smaller half of them joins `rest`.
  void AddToGroup(const std::string& group, Metric metric, WallRange during, double amount);
  // `share` of that time is on record. A negative one takes a gap out again.
  void Cover(size_t host, WallRange during, double share);
  // Only the last kMaxMarks in `range` are shown, so not many more are kept.
  void MarkOomKill(uint64_t time_ns, std::string_view host, std::string_view comm, uint64_t pid,
                   std::string_view group);

  WallRange held;
  WallRange range;
  TimeGrid grid;
  // A step counts as having at least this much on record, or one sample in a sliver of a step would
  // tower over all else.
  uint64_t resolution_ns = 0;
  // More is still to come.
  bool is_live = false;

  std::vector<std::string> keys;
  std::string by;
  std::vector<std::string> events;
  std::string event;
  MetricWords sampled;
  // Those that the lower chart can show.
  std::set<Metric> lowers;

  // For each host and step.
  std::map<size_t, std::vector<double>> covered_ns;
  // By their printable values for the key `by`.
  std::map<std::string, Sums> groups;
  size_t max_group_bytes = 64 * kMiB;
  size_t group_bytes = 0;
  // Groups that were not kept apart, here or by the daemon.
  Sums rest;
  std::vector<Mark> marks;
  std::vector<std::string> notes;
};

}  // namespace tracerd::inline web
