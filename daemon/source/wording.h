// Message helpers that keep the sources' notes and errors worded alike.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "lib/base/clock.h"
#include "lib/base/units.h"

namespace tracerd::inline source {

// Joins the first few items, and counts the rest: "A, B, C, and 7 more".
inline std::string ListSome(const std::vector<std::string>& items, std::string_view separator) {
  constexpr size_t kMaxListed = 8;
  const std::span shown(items.data(), std::min(items.size(), kMaxListed));
  const std::string text = fmt::format("{}", fmt::join(shown, separator));
  if (shown.size() == items.size()) return text;
  return fmt::format("{}{}and {} more", text, separator, items.size() - shown.size());
}

// Checks the time between a source's readings. 0 means the source's default.
inline Status CheckInterval(uint64_t interval_ns) {
  constexpr uint64_t kShortestNs = 10 * kMillisecond;
  if (interval_ns == 0 || interval_ns >= kShortestNs) return OkStatus();
  return Invalid("the interval must be at least {}", ExactDuration(kShortestNs));
}

}  // namespace tracerd::inline source
