// Finding the running kernel's tracepoints. Nothing here checks a caller's scope.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "lib/tracefmt/event_format.h"

namespace tracerd::inline tracefs {

struct Tracepoint {
  std::string system;
  std::string event;

  std::string name() const { return system + ":" + event; }
  std::string path(std::string_view file) const {
    return fmt::format("events/{}/{}/{}", system, event, file);
  }
  // Scope `own` may use only these tracepoints.
  bool is_syscall() const { return system == "syscalls"; }
  auto operator<=>(const Tracepoint&) const = default;
};

// Sorted, and without the probes of sessions.
StatusOr<std::vector<Tracepoint>> AllTracepoints();

// "SUBSYSTEM:EVENT" with globs, "SUBSYSTEM/EVENT", a whole subsystem, or an event's bare name.
// Sorted. With no match it is NotFound, and suggests the nearest name.
StatusOr<std::vector<Tracepoint>> MatchTracepoints(std::string_view pattern);

// The `config` of a PERF_TYPE_TRACEPOINT event.
StatusOr<uint32_t> TracepointId(const Tracepoint& tracepoint);
StatusOr<EventFormat> LoadEventFormat(const Tracepoint& tracepoint);

}  // namespace tracerd::inline tracefs
