// Basic access to tracefs files. Paths are relative to its root, or to an instance.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "lib/base/fd.h"

namespace tracerd::inline tracefs {

// The fd of tracefs's root: an existing writable mount, or else a private mount that no other
// process can see. It stays open for the life of the daemon.
StatusOr<int> TracefsRoot();

StatusOr<std::string> ReadTracefs(const std::string& path);

// Gives a control file a command or a value. Never truncates: that would clear lists such as
// kprobe_events, which hold other people's entries.
Status WriteControl(int directory, const std::string& path, std::string_view text);
// Empties a list such as set_ftrace_filter.
Status ClearControl(int directory, const std::string& path);

bool ControlExists(int directory, const std::string& path);

// Retries `remove` for a while if it fails with EBUSY. That happens while one of its files is open,
// and until the kernel has freed the perf events that used it; neither can be waited for.
Status RetryWhileBusy(const std::function<Status()>& remove);

}  // namespace tracerd::inline tracefs
