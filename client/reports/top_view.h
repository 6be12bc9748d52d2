// The screen of `tracerctl top`: the last interval's counters and hottest functions, and sessions.
#pragma once

#include <functional>
#include <memory>

#include "lib/base/output.h"
#include "lib/stream/consumer.h"

namespace tracerd::inline reports {

struct TopSettings {
  uint64_t interval_ns;
  // Writes the table of sessions.
  std::function<void(Output&)> write_sessions;
};

// On a terminal each screen replaces the last, and is cut to fit; elsewhere they follow each other.
std::unique_ptr<Consumer> MakeTopView(Output& out, TopSettings settings);

}  // namespace tracerd::inline reports
