// Two tracepoints, and where each has the key that pairs them.
#pragma once

#include <array>
#include <span>
#include <string>

#include "bpf/event_pairs.h"
#include "daemon/kernel/tracefs/tracepoints.h"

namespace tracerd::inline pairs {

struct PairedEvents {
  struct Side {
    Tracepoint tracepoint;
    uint32_t id = 0;
    std::array<pair_field, PAIR_MAX_KEY_FIELDS> key{};
  };

  // Each of `keys` is "FIELD", or "FIELD=FIELD" where the two events name it differently. Besides
  // an event's own fields there are tid, pid and cpu, of the task that it happens in.
  static StatusOr<PairedEvents> Find(std::string_view from, std::string_view to,
                                     std::span<const std::string> keys);

  Side from, to;
  // The first is a wakeup, and the key is the woken thread. The pair then belongs to that thread.
  bool is_of_woken_thread = false;
};

}  // namespace tracerd::inline pairs
