// A wall-clock time as text.
#pragma once

#include <ctime>
#include <string>

#include "lib/base/clock.h"

namespace tracerd::inline formats {

// Such as "2026-03-01T14:05:09Z".
inline std::string UtcTime(uint64_t unix_ns) {
  const auto seconds = static_cast<time_t>(unix_ns / kSecond);
  tm parts{};
  char text[32] = "";
  strftime(text, sizeof(text), "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&seconds, &parts));
  return text;
}

}  // namespace tracerd::inline formats
