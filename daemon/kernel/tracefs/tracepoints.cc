#include "daemon/kernel/tracefs/tracepoints.h"

#include <algorithm>
#include <cctype>

#include "daemon/kernel/tracefs/owner.h"
#include "daemon/kernel/tracefs/tracefs.h"
#include "lib/base/text.h"

namespace tracerd::inline tracefs {
namespace {

bool IsPlainName(std::string_view name) {
  return !name.empty() && std::ranges::all_of(name, [](unsigned char c) {
    return std::isalnum(c) || c == '_' || c == '-';
  });
}

Status NoMatch(std::string_view pattern, const std::vector<Tracepoint>& all, bool has_system) {
  std::vector<std::string> names;
  for (const Tracepoint& tracepoint : all) {
    // Prefer to suggest the same event under another subsystem.
    if (has_system && pattern.ends_with(":" + tracepoint.event)) {
      return NotFound("this kernel has no event '{}'; did you mean {}?", Printable(pattern),
                      tracepoint.name());
    }
    names.push_back(has_system ? tracepoint.name() : tracepoint.event);
    if (!has_system &&
        (&tracepoint == &all.front() || (&tracepoint - 1)->system != tracepoint.system)) {
      names.push_back(tracepoint.system);
    }
  }
  const std::string hint = DidYouMean(pattern, names);
  return NotFound("this kernel has no event '{}'{}", Printable(pattern),
                  hint.empty() ? "; `tracerctl list events` shows those that it has" : hint);
}

}  // namespace

StatusOr<std::vector<Tracepoint>> AllTracepoints() {
  ASSIGN_OR_RETURN(const std::string text, ReadTracefs("available_events"));
  std::vector<Tracepoint> all;
  for (const std::string_view line : Lines(text)) {
    const size_t colon = line.find(':');
    if (colon == std::string_view::npos || IsOwnedName(line.substr(0, colon))) continue;
    all.push_back({std::string(line.substr(0, colon)), std::string(line.substr(colon + 1))});
  }
  std::ranges::sort(all);
  all.erase(std::unique(all.begin(), all.end()), all.end());
  return all;
}

StatusOr<std::vector<Tracepoint>> MatchTracepoints(std::string_view pattern) {
  ASSIGN_OR_RETURN(const int root, TracefsRoot());
  const size_t separator = pattern.find_first_of(":/");
  const bool has_system = separator != std::string_view::npos;
  const Tracepoint wanted{std::string(pattern.substr(0, separator)),
                          std::string(has_system ? pattern.substr(separator + 1) : pattern)};
  if (has_system && IsPlainName(wanted.system) && IsPlainName(wanted.event) &&
      !IsOwnedName(wanted.system) && ControlExists(root, wanted.path("enable"))) {
    return std::vector{wanted};
  }

  ASSIGN_OR_RETURN(const std::vector<Tracepoint> all, AllTracepoints());
  std::vector<Tracepoint> matches;
  for (const Tracepoint& tracepoint : all) {
    const bool system = GlobMatches(wanted.system, tracepoint.system);
    const bool event = GlobMatches(wanted.event, tracepoint.event);
    // As in set_event, a bare name is an event's or a subsystem's, and an empty half is any.
    if (has_system ? (system || wanted.system.empty()) && (event || wanted.event.empty())
                   : system || event) {
      matches.push_back(tracepoint);
    }
  }
  if (matches.empty()) return NoMatch(pattern, all, has_system);
  return matches;
}

StatusOr<uint32_t> TracepointId(const Tracepoint& tracepoint) {
  ASSIGN_OR_RETURN(const std::string text, ReadTracefs(tracepoint.path("id")));
  const std::optional<uint32_t> id = ParseInteger<uint32_t>(Trim(text));
  if (!id) return Corrupt("the id of {} is not a number", tracepoint.name());
  return *id;
}

StatusOr<EventFormat> LoadEventFormat(const Tracepoint& tracepoint) {
  ASSIGN_OR_RETURN(const std::string text, ReadTracefs(tracepoint.path("format")));
  StatusOr<EventFormat> format = ParseEventFormat(text);
  if (!format.ok()) return WithContext(format.status(), tracepoint.name());
  return format;
}

}  // namespace tracerd::inline tracefs
