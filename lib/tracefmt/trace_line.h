// One line of the kernel's `trace` file.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace tracerd::inline tracefmt {

struct TraceLine {
  std::string_view comm;
  // 0 unless the option record-tgid is on.
  uint32_t pid = 0;
  uint32_t tid = 0;
  uint32_t cpu = 0;
  // As in a record.
  uint8_t flags = 0;
  uint8_t preempt_count = 0;
  uint64_t time_ns = 0;
  // All that follows the time.
  std::string_view body;
};

// Nothing for a comment, or for a line that continues the one before.
std::optional<TraceLine> ParseTraceLine(std::string_view line);

}  // namespace tracerd::inline tracefmt
