#include "daemon/kernel/pairs/pair_keys.h"

#include <algorithm>

#include "lib/base/text.h"

namespace tracerd::inline pairs {
namespace {

constexpr std::pair<std::string_view, pair_origin> kTaskFields[] = {{"tid", ORIGIN_THREAD},
                                                                    {"common_pid", ORIGIN_THREAD},
                                                                    {"pid", ORIGIN_PROCESS},
                                                                    {"cpu", ORIGIN_CPU}};
constexpr std::string_view kWakeups[] = {"sched:sched_waking", "sched:sched_wakeup",
                                         "sched:sched_wakeup_new"};

struct Event {
  Tracepoint tracepoint;
  EventFormat format;
};

StatusOr<Event> FindEvent(std::string_view name) {
  ASSIGN_OR_RETURN(const std::vector<Tracepoint> matches, MatchTracepoints(name));
  if (matches.size() != 1) {
    return Invalid("'{}' matches {} tracepoints: name one, such as {}", Printable(name),
                   matches.size(), matches.front().name());
  }
  ASSIGN_OR_RETURN(EventFormat format, LoadEventFormat(matches.front()));
  return Event{matches.front(), std::move(format)};
}

Status LacksField(const Event& event, std::string_view name) {
  std::vector<std::string> names;
  for (const EventField& field : event.format.fields) {
    if (field.layout == EventField::kInteger) names.push_back(field.name);
  }
  return Invalid(
      "{} has no field '{}', only {}; where the two events name a key differently, give "
      "FIRST=SECOND",
      event.tracepoint.name(), Printable(name),
      names.empty() ? "tid, pid and cpu" : fmt::format("{}", fmt::join(names, ", ")));
}

StatusOr<pair_field> FindKey(const Event& event, std::string_view name) {
  if (const EventField* field = event.format.Find(name)) {
    if (field->layout == EventField::kInteger) {
      return pair_field{ORIGIN_FIELD, field->offset, field->size};
    }
    return Invalid("the field {} of {} is not a number, and so cannot be a key", name,
                   event.tracepoint.name());
  }
  for (const auto& [task_field, origin] : kTaskFields) {
    if (name == task_field) return pair_field{origin};
  }
  return LacksField(event, name);
}

}  // namespace

StatusOr<PairedEvents> PairedEvents::Find(std::string_view from, std::string_view to,
                                          std::span<const std::string> keys) {
  if (from.empty() || to.empty()) return Invalid("a pair needs both events: `from` and `to`");
  if (keys.size() > PAIR_MAX_KEY_FIELDS) {
    return Invalid("a key has at most {} fields", PAIR_MAX_KEY_FIELDS);
  }
  const std::string by_thread = "tid";
  if (keys.empty()) keys = {&by_thread, 1};
  ASSIGN_OR_RETURN(const Event first, FindEvent(from));
  ASSIGN_OR_RETURN(const Event second, FindEvent(to));
  PairedEvents events{.from = {first.tracepoint, first.format.id},
                      .to = {second.tracepoint, second.format.id}};
  for (size_t i = 0; i < keys.size(); ++i) {
    const std::string_view key = keys[i];
    const size_t equals = key.find('=');
    const std::string_view in_first = Trim(key.substr(0, equals));
    const std::string_view in_second = equals == key.npos ? in_first : Trim(key.substr(equals + 1));
    ASSIGN_OR_RETURN(events.from.key[i], FindKey(first, in_first));
    ASSIGN_OR_RETURN(events.to.key[i], FindKey(second, in_second));
    // An int of -1 is to equal a long of -1.
    if (__u32& ours = events.from.key[i].bytes, &theirs = events.to.key[i].bytes;
        ours != 0 && theirs != 0) {
      ours = theirs = std::min(ours, theirs);
    }
    // One event's own `pid` is seldom the process that the other happens in.
    if (equals == key.npos && events.from.key[i].origin != events.to.key[i].origin) {
      return LacksField(events.from.key[i].origin == ORIGIN_FIELD ? second : first, key);
    }
    events.is_of_woken_thread = keys.size() == 1 && in_first == "pid" &&
                                std::ranges::count(kWakeups, first.tracepoint.name()) != 0;
  }
  return events;
}

}  // namespace tracerd::inline pairs
