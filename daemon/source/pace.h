// How often a session's threads wake. At low rates a wakeup costs more than the rows that it moves.
#pragma once

#include <cstdint>

#include "lib/base/clock.h"
#include "tracerd/v1/spec.pb.h"

namespace tracerd::inline source {

// Nobody waits for a session that is kept on disk, so it wakes less often.
inline uint64_t PeriodFor(const v1::SessionSpec& session, uint64_t usual_ns) {
  return session.history().enabled() ? kSecond : usual_ns;
}

// Sources that keep to these times share their wakeups.
inline uint64_t NextBeat(uint64_t now_ns, uint64_t period_ns) {
  return (now_ns / period_ns + 1) * period_ns;
}

}  // namespace tracerd::inline source
