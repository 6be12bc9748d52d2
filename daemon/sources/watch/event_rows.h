// Turns the records of bpf/watch.h into rows.
#pragma once

#include "daemon/sources/watch/watch_rows.h"

namespace tracerd::sources::watch {

// By watch_kind.
inline constexpr std::string_view kEventNames[] = {"exec",  "exit",       "connect", "accept",
                                                   "close", "retransmit", "signal",  "oom_kill"};

void WriteEvent(std::string_view record, WatchRows& rows);

}  // namespace tracerd::sources::watch
