// Every time in a session is CLOCK_MONOTONIC, in nanoseconds.
#pragma once

#include <cstdint>
#include <ctime>

namespace tracerd::inline base {

inline constexpr uint64_t kMicrosecond = 1'000;
inline constexpr uint64_t kMillisecond = 1'000'000;
inline constexpr uint64_t kSecond = 1'000'000'000;
inline constexpr uint64_t kMinute = 60 * kSecond;
inline constexpr uint64_t kHour = 60 * kMinute;
inline constexpr uint64_t kNever = UINT64_MAX;

inline uint64_t ClockNs(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return static_cast<uint64_t>(now.tv_sec) * kSecond + static_cast<uint64_t>(now.tv_nsec);
}

inline uint64_t NowNs() { return ClockNs(CLOCK_MONOTONIC); }

// Add it to a monotonic time to get nanoseconds since the Unix epoch.
inline int64_t WallOffsetNs() { return static_cast<int64_t>(ClockNs(CLOCK_REALTIME) - NowNs()); }

// The timeout for poll or epoll_wait that ends no sooner than `deadline_ns`.
inline int TimeoutMs(uint64_t deadline_ns) {
  if (deadline_ns == kNever) return -1;
  const uint64_t now_ns = NowNs();
  if (deadline_ns <= now_ns) return 0;
  const uint64_t wait_ms = (deadline_ns - now_ns + kMillisecond - 1) / kMillisecond;
  return wait_ms > INT32_MAX ? INT32_MAX : static_cast<int>(wait_ms);
}

}  // namespace tracerd::inline base
