// How often a session's threads wake. At low rates a wakeup costs more than the rows that it moves.
#pragma once

#include <cstdint>

#include "daemon/source/source.h"
#include "lib/base/clock.h"

namespace tracerd::inline source {

// Nobody waits for a session that is kept on disk, and a detached profile is mostly read through
// snapshots, which drain it first. So those wake less often.
inline uint64_t PeriodFor(const SourceContext& context, uint64_t usual_ns) {
  if (context.session.history().enabled()) return kSecond;
  const bool is_detached_profile =
      !context.session.name().empty() && context.spec.has_samples() && !context.spec.trigger();
  return is_detached_profile ? kSecond / 2 : usual_ns;
}

// Sources that keep to these times share their wakeups.
inline uint64_t NextBeat(uint64_t now_ns, uint64_t period_ns) {
  return (now_ns / period_ns + 1) * period_ns;
}

}  // namespace tracerd::inline source
