// Sizes, times and CPU lists, as people write and read them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/status.h"

namespace tracerd::inline base {

inline constexpr uint64_t kKiB = 1024;
inline constexpr uint64_t kMiB = 1024 * kKiB;
inline constexpr uint64_t kGiB = 1024 * kMiB;

// "4096", "16M", "16MiB", "16 mb", "1.5G". Every multiple is a power of 1024, as in perf.
StatusOr<uint64_t> ParseSize(std::string_view text);

// "500ms", "10s", "2m", "1.5h", "1m30s". A bare number is refused unless `bare_unit_ns` is given.
StatusOr<uint64_t> ParseDurationNs(std::string_view text, uint64_t bare_unit_ns = 0);

// "0,2-5", sorted and without repeats.
StatusOr<std::vector<uint32_t>> ParseCpuList(std::string_view text);

// Rounded for reading: "1.5 MiB", "10.2 ms", "1,234,567".
std::string FormatSize(uint64_t bytes);
std::string FormatDuration(uint64_t ns);
std::string FormatCount(uint64_t count);

// Exact, for text that is parsed again: "16M", "1500ms".
std::string ExactSize(uint64_t bytes);
std::string ExactDuration(uint64_t ns);

}  // namespace tracerd::inline base
