// What the page asks for: the parameters of a request, checked.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "lib/base/status.h"

namespace tracerd::inline web {

// The page counts in microseconds, and its numbers are exact up to about here.
inline constexpr uint64_t kMaxWallNs = 9'000'000'000'000'000'000;

// In nanoseconds since the Unix epoch. It is empty unless `since_ns` comes first.
struct WallRange {
  uint64_t since_ns = 0;
  uint64_t until_ns = 0;

  bool empty() const { return since_ns >= until_ns; }
  uint64_t length_ns() const { return empty() ? 0 : until_ns - since_ns; }
  bool Holds(uint64_t time_ns) const { return time_ns >= since_ns && time_ns < until_ns; }
  WallRange Within(WallRange other) const {
    return {std::max(since_ns, other.since_ns), std::min(until_ns, other.until_ns)};
  }
  // Grows to hold `other` too.
  void Extend(WallRange other);
};
inline constexpr WallRange kAllTime{0, kMaxWallNs};

// The keys that tasks are grouped and narrowed by.
inline constexpr std::string_view kHostKey = "host";
inline constexpr std::string_view kLabelKeys[] = {"unit", "container", "pod", "user"};
// A thread's name, and a process as "NAME PID".
inline constexpr std::string_view kNameKey = "name";
inline constexpr std::string_view kProcessKey = "process";

// From a key to the one value that is wanted, as Printable gives it.
using TaskFilters = std::map<std::string, std::string, std::less<>>;

struct Query {
  static StatusOr<Query> Parse(const std::map<std::string, std::string>& parameters);

  // `range`, or else the last of `held`: `last_ns` of it, or `usual_ns` if that is not set.
  WallRange RangeIn(WallRange held, uint64_t usual_ns) const;
  // Empty for all hosts.
  std::string host() const;

  std::string source;
  std::optional<WallRange> range;
  std::optional<uint64_t> last_ns;
  // A range to compare with.
  std::optional<WallRange> base;
  TaskFilters only;
  // These three are wishes. Where a source cannot meet one, it takes what it has.
  std::string by;
  std::string event;
  std::string lower;
  std::string format;
};

}  // namespace tracerd::inline web
