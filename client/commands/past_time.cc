#include "client/commands/past_time.h"

#include <algorithm>
#include <ctime>
#include <optional>
#include <string>

#include "client/commands/time_bound.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

namespace tracerd::inline commands {
namespace {

// The local date, `days` after that of `unix_ns`.
std::string DateOf(uint64_t unix_ns, int days) {
  const auto seconds = static_cast<time_t>(unix_ns / kSecond);
  tm parts{};
  localtime_r(&seconds, &parts);
  parts.tm_mday += days;
  timegm(&parts);
  return fmt::format("{:04}-{:02}-{:02}", parts.tm_year + 1900, parts.tm_mon + 1, parts.tm_mday);
}

std::optional<TimeBound> WallClock(const std::string& text) {
  const StatusOr<TimeBound> time_ns = ParseTimeBound(text, {});
  return time_ns.ok() ? std::optional(*time_ns) : std::nullopt;
}

// With a zone, a time of day may fall on the local day before or after.
std::optional<TimeBound> TimeOfDay(const std::string& text, uint64_t now_ns, uint64_t after_ns) {
  std::optional<TimeBound> last;
  for (int days = -2; days <= 2; ++days) {
    const auto time_ns = WallClock(DateOf(after_ns != 0 ? after_ns : now_ns, days) + " " + text);
    if (!time_ns || (after_ns != 0 && *time_ns > after_ns)) return time_ns;
    if (*time_ns <= now_ns) last = time_ns;
  }
  return last;
}

std::optional<TimeBound> PastTime(const std::string& text, uint64_t now_ns, uint64_t after_ns) {
  if (text == "now") return now_ns;
  for (const auto& [word, days] :
       {std::pair<std::string_view, int>("today", 0), {"yesterday", -1}}) {
    if (text.starts_with(word)) return WallClock(DateOf(now_ns, days) + text.substr(word.size()));
  }
  std::string_view ago = std::string_view(text).substr(text.starts_with('-'));
  if (ago.ends_with(" ago")) ago.remove_suffix(4);
  if (const auto ago_ns = ParseDurationNs(ago); ago_ns.ok()) return TimeBound{now_ns} - *ago_ns;
  if (text.starts_with('+')) {
    const auto later_ns = ParseDurationNs(text.substr(1));
    if (!later_ns.ok() || after_ns == 0) return std::nullopt;
    return TimeBound{after_ns} + *later_ns;
  }
  const bool has_date = text.starts_with('@') || (text.size() > 4 && text[4] == '-');
  if (has_date) return WallClock(text);
  return text.find(':') == text.npos ? std::nullopt : TimeOfDay(text, now_ns, after_ns);
}

StatusOr<uint64_t> Bound(const Arguments& arguments, const std::string& option, uint64_t now_ns,
                         uint64_t after_ns) {
  if (!arguments.Has(option)) return 0;
  const std::string text(Trim(arguments.Text(option)));
  const std::optional<TimeBound> time_ns = PastTime(text, now_ns, after_ns);
  if (!time_ns) {
    return Invalid(
        "--{}: '{}' is not a time; write -2h, 03:10, yesterday, 'yesterday 03:10' or "
        "2026-03-01T14:05:09Z",
        option, Printable(text));
  }
  return static_cast<uint64_t>(std::clamp<TimeBound>(*time_ns, 1, INT64_MAX));
}

}  // namespace

StatusOr<TimeWindow> ParsePastWindow(const Arguments& arguments, uint64_t now_ns) {
  ASSIGN_OR_RETURN(const uint64_t since_ns, Bound(arguments, "since", now_ns, 0));
  ASSIGN_OR_RETURN(const uint64_t until_ns, Bound(arguments, "until", now_ns, since_ns));
  if (until_ns != 0 && since_ns >= until_ns) return Invalid("--since must be before --until");
  return TimeWindow{since_ns, until_ns};
}

}  // namespace tracerd::inline commands
