// The fold over "counter" rows, which are interval deltas. Its totals never fall.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "lib/analysis/fold_limits.h"
#include "lib/stream/task_groups.h"

namespace tracerd::inline analysis {

enum class CounterStatus { kCounted, kScaled, kNotCounted, kUnsupported };

// "counted", "scaled", "not_counted" or "unsupported".
std::string_view CounterStatusName(CounterStatus status);

struct CounterReading {
  // The estimate of what `raw` would be, had the event been counted all the time.
  uint64_t value = 0;
  uint64_t raw = 0;
  uint64_t enabled_ns = 0;
  uint64_t running_ns = 0;
  // The part of enabled_ns that the tasks spent on CPUs that were not asked for.
  uint64_t elsewhere_ns = 0;

  // From the kernel's figures.
  static CounterReading Scaled(uint64_t raw, uint64_t enabled_ns, uint64_t running_ns,
                               uint64_t elsewhere_ns = 0);

  // A task that never ran has counted 0. Never kUnsupported.
  CounterStatus status() const;
  // The share of the time for which the event was on a counter, from 0 to 1.
  double coverage() const;

  // Both saturate.
  CounterReading& operator+=(const CounterReading& other);
  CounterReading& operator-=(const CounterReading& other);
  bool operator==(const CounterReading&) const = default;
};

// What a total was counted on, when the spec splits by CPU or by thread.
struct CounterPlace {
  std::optional<uint32_t> cpu;
  uint32_t pid = 0;
  std::optional<uint32_t> tid;
  // Empty unless the fold keeps groups of tasks apart.
  TaskGroup group;

  auto operator<=>(const CounterPlace&) const = default;
};

struct CounterTotal {
  std::string event;
  // `value` times `scale` is in `unit`: "ns", "Joules", or empty for a plain count.
  std::string unit;
  double scale = 1;
  // Why the host cannot count this event; empty if it can.
  std::string unsupported;
  std::string comm;
  CounterReading reading;
  // The wall time for which the session was counting.
  uint64_t elapsed_ns = 0;
  // Only for the total of the tasks that found no room: the time of its last reading.
  uint64_t merged_at_ns = 0;

  CounterStatus status() const {
    return unsupported.empty() ? reading.status() : CounterStatus::kUnsupported;
  }
  bool has_value() const {
    return status() == CounterStatus::kCounted || status() == CounterStatus::kScaled;
  }
};

class CounterFold {
 public:
  struct Key {
    size_t stream = 0;
    uint32_t source = 0;
    CounterPlace place;
    // The event's position in its source, since one can be named twice.
    uint64_t index = 0;

    auto operator<=>(const Key&) const = default;
  };

  // Skips rows of other types.
  void Add(const Rows& rows) { Add(rows, {}, totals_); }
  void Add(const Rows& rows, const TaskGrouper& grouper);
  void Clear() {
    totals_.clear();
    common_.clear();
    room_.Clear();
  }
  void ClearStream(size_t stream);

  const std::map<Key, CounterTotal>& totals() const { return totals_; }

 private:
  void Add(const Rows& rows, const TaskGroup& group, std::map<Key, CounterTotal>& totals);

  std::map<Key, CounterTotal> totals_;
  // The rows of no process, whose times hold for every group.
  std::map<Key, CounterTotal> common_;
  FoldRoom room_{kTaskLimit};
};

}  // namespace tracerd::inline analysis
