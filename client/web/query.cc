#include "client/web/query.h"

#include <vector>

#include "lib/base/clock.h"
#include "lib/base/text.h"

namespace tracerd::inline web {
namespace {

constexpr std::string_view kFilterPrefix = "only.";

std::optional<uint64_t> ParseMicroseconds(std::string_view text) {
  const std::optional<uint64_t> count = ParseInteger<uint64_t>(text);
  if (!count || *count > kMaxWallNs / kMicrosecond) return std::nullopt;
  return *count * kMicrosecond;
}

StatusOr<WallRange> ParseRange(std::string_view text) {
  if (const std::vector<std::string_view> ends = Split(text, '-'); ends.size() == 2) {
    const auto since_ns = ParseMicroseconds(ends[0]);
    const auto until_ns = ParseMicroseconds(ends[1]);
    if (since_ns && until_ns && *since_ns < *until_ns) return WallRange{*since_ns, *until_ns};
  }
  return Invalid("'{}' is not a range: give SINCE-UNTIL, in microseconds since 1970", text);
}

StatusOr<uint64_t> ParseLength(std::string_view text) {
  if (text == "all") return kMaxWallNs;
  const std::optional<uint64_t> length_ns = ParseMicroseconds(text);
  if (length_ns.value_or(0) != 0) return *length_ns;
  return Invalid("'{}' is not a length of time: give microseconds, or all", text);
}

Status AddFilter(std::string_view key, const std::string& value, TaskFilters& filters) {
  if (key != kHostKey && key != kNameKey && key != kProcessKey &&
      std::ranges::count(kLabelKeys, key) == 0) {
    return Invalid("cannot narrow by '{}', only by {}, {}, {} or {}", key, kHostKey,
                   fmt::join(kLabelKeys, ", "), kNameKey, kProcessKey);
  }
  filters.emplace(key, value);
  return OkStatus();
}

}  // namespace

void WallRange::Extend(WallRange other) {
  if (other.empty()) return;
  since_ns = empty() ? other.since_ns : std::min(since_ns, other.since_ns);
  until_ns = std::max(until_ns, other.until_ns);
}

StatusOr<Query> Query::Parse(const std::map<std::string, std::string>& parameters) {
  Query query;
  const std::map<std::string_view, std::string*> texts = {{"source", &query.source},
                                                          {"by", &query.by},
                                                          {"event", &query.event},
                                                          {"lower", &query.lower},
                                                          {"format", &query.format}};
  for (const auto& [name, value] : parameters) {
    if (name == "range") {
      ASSIGN_OR_RETURN(query.range, ParseRange(value));
    } else if (name == "base") {
      ASSIGN_OR_RETURN(query.base, ParseRange(value));
    } else if (name == "last") {
      ASSIGN_OR_RETURN(query.last_ns, ParseLength(value));
    } else if (name.starts_with(kFilterPrefix)) {
      RETURN_IF_ERROR(AddFilter(name.substr(kFilterPrefix.size()), value, query.only));
    } else if (texts.contains(name)) {
      *texts.at(name) = value;
    }
  }
  return query;
}

WallRange Query::RangeIn(WallRange held, uint64_t usual_ns) const {
  if (range) return *range;
  return {held.until_ns - std::min(held.length_ns(), last_ns.value_or(usual_ns)), held.until_ns};
}

std::string Query::host() const {
  const auto found = only.find(kHostKey);
  return found == only.end() ? "" : found->second;
}

}  // namespace tracerd::inline web
