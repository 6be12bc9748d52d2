// Tracepoints as event specs name them.
#include "daemon/kernel/pmu/event_spec.h"
#include "daemon/kernel/tracefs/tracepoint_scope.h"

namespace tracerd::inline pmu {

StatusOr<std::vector<NamedTracepoint>> FindTracepointIds(const Caller& caller,
                                                         const std::string& pattern) {
  ASSIGN_OR_RETURN(const std::vector<Tracepoint> tracepoints, MatchTracepointsFor(caller, pattern));
  std::vector<NamedTracepoint> found;
  for (const Tracepoint& tracepoint : tracepoints) {
    ASSIGN_OR_RETURN(const uint32_t id, TracepointId(tracepoint));
    found.push_back({tracepoint.name(), id});
  }
  return found;
}

}  // namespace tracerd::inline pmu
