#include "client/commands/time_bound.h"

#include <ctime>
#include <numeric>

#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

namespace tracerd::inline commands {
namespace {

constexpr int64_t kDaySeconds = 86400;

// Nanoseconds since the epoch. A time without a date is on the day that puts it nearest `near`.
std::optional<__int128> ParseWallClock(const std::string& text, time_t near) {
  if (text.starts_with('@')) {
    const auto since_epoch = ParseDurationNs(text.substr(1), kSecond);
    return since_epoch.ok() ? std::optional<__int128>(*since_epoch) : std::nullopt;
  }
  tm time{};
  localtime_r(&near, &time);
  const char* rest = text.c_str();
  const bool has_date = text.size() > 4 && text[4] == '-';
  if (has_date && (rest = strptime(rest, "%Y-%m-%d", &time)) == nullptr) return std::nullopt;
  time.tm_hour = time.tm_min = time.tm_sec = 0;
  if (has_date && (*rest == 'T' || *rest == ' ')) ++rest;
  if (*rest != '\0' && (rest = strptime(rest, "%H:%M", &time)) == nullptr) return std::nullopt;
  if (*rest == ':' && (rest = strptime(rest, ":%S", &time)) == nullptr) return std::nullopt;
  const size_t digits = *rest == '.' ? 1 + strspn(rest + 1, "0123456789") : 0;
  const auto fraction_ns = ParseDurationNs("0" + std::string(rest, digits), kSecond);
  rest += digits;
  const bool has_zone = *rest != '\0';
  if (!fraction_ns.ok() ||
      (has_zone && ((rest = strptime(rest, " %z", &time)) == nullptr || *rest != '\0'))) {
    return std::nullopt;
  }
  const int64_t zone_seconds = time.tm_gmtoff;
  time.tm_isdst = -1;
  int64_t seconds = has_zone ? timegm(&time) - zone_seconds : mktime(&time);
  while (!has_date && seconds - near > kDaySeconds / 2) seconds -= kDaySeconds;
  while (!has_date && near - seconds > kDaySeconds / 2) seconds += kDaySeconds;
  return static_cast<__int128>(seconds) * kSecond + *fraction_ns;
}

}  // namespace

StatusOr<TimeBound> ParseTimeBound(std::string_view text, const RecordedSpan& span) {
  text = Trim(text);
  const bool from_end = text.starts_with('-');
  if (const auto offset_ns = ParseDurationNs(text.substr(from_end || text.starts_with('+')));
      offset_ns.ok()) {
    return from_end ? TimeBound{span.end_ns} - *offset_ns : TimeBound{span.start_ns} + *offset_ns;
  }
  const uint64_t middle_ns = std::midpoint(span.start_ns, span.end_ns);
  const auto near = static_cast<time_t>((middle_ns + span.wall_offset_ns) / kSecond);
  const auto wall_ns = text.empty() ? std::nullopt : ParseWallClock(std::string(text), near);
  if (!wall_ns) {
    return Invalid(
        "'{}' is not a time; write 5s (from the start), -5s (from the end), 14:05:09 or "
        "2026-03-01T14:05:09Z",
        Printable(text));
  }
  return *wall_ns - span.wall_offset_ns;
}

TimeWindow TimeBounds::OnClock() const {
  const auto on_clock = [](TimeBound time_ns) {
    return static_cast<uint64_t>(std::clamp<TimeBound>(time_ns, 0, kNever));
  };
  return {on_clock(since_ns), on_clock(until_ns)};
}

StatusOr<TimeBounds> ParseTimeBounds(const Arguments& arguments, const RecordedSpan& span) {
  const auto bound = [&](const std::string& option, TimeBound otherwise) -> StatusOr<TimeBound> {
    if (!arguments.Has(option)) return otherwise;
    auto time_ns = ParseTimeBound(arguments.Text(option), span);
    return time_ns.ok() ? time_ns : WithContext(time_ns.status(), "--" + option);
  };
  ASSIGN_OR_RETURN(const TimeBound since_ns, bound("since", 0));
  ASSIGN_OR_RETURN(const TimeBound until_ns, bound("until", kNever));
  if (arguments.Has("since") && arguments.Has("until") && since_ns >= until_ns)
    return Invalid("--since must be before --until");
  return TimeBounds{since_ns, until_ns};
}

}  // namespace tracerd::inline commands
