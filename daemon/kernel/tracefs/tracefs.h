// The way into tracefs. Paths are relative to its root, or to an instance.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "lib/base/fd.h"

namespace tracerd::inline tracefs {

// The root directory: of a writable mount that exists, or else of a private one that no other
// process can see. It stays open for the life of the daemon.
StatusOr<int> TracefsRoot();

StatusOr<std::string> ReadTracefs(const std::string& path);

// Gives a control file a command or a value. Never truncates: that would clear lists such as
// kprobe_events, which hold other people's entries.
Status WriteControl(int directory, const std::string& path, std::string_view text);
// Empties a list such as set_ftrace_filter.
Status ClearControl(int directory, const std::string& path);

bool ControlExists(int directory, const std::string& path);

// A removal fails with EBUSY while anyone has a file of it open, and until the kernel has freed
// the perf events that used it. Neither sends a notice when it ends, so this tries for a while.
Status RetryWhileBusy(const std::function<Status()>& remove);

}  // namespace tracerd::inline tracefs
